// A segmentation trainer of one's own: finds a bright disc in noise, on batches from memory.
#include <cmath>
#include <iostream>
#include <random>

#include "ooc/ooc.h"

int main() try {
  constexpr int kSide = 48;
  constexpr int kBatch = 4;
  ooc::GraphBuilder graph;
  std::string x = graph.input("image", {{"shape", {1, kSide, kSide}}});
  graph.input("mask", {{"shape", {kSide, kSide}}, {"classes", 2}});
  for (int block = 0; block < 3; ++block) {
    x = graph.layer("conv2d", x, {{"out_channels", 16}, {"kernel_size", 3}, {"padding", 1}});
    x = graph.layer("relu", graph.layer("batch_norm", x));
  }
  graph.layer("conv2d", x, {{"out_channels", 2}, {"kernel_size", 1}});
  graph.loss({"cross_entropy", {{"target", "mask"}}});
  graph.optimizer({"adam", {{"lr", 0.01}}});
  ooc::Session session(graph.build(),
                       {.device_memory = ooc::Budget::parse("2MiB"), .batch_size = kBatch});

  std::mt19937 random(std::random_device{}());
  std::vector<float> images(kBatch * kSide * kSide);
  std::vector<std::uint8_t> masks(images.size());
  for (int step = 1; step <= 60; ++step) {
    const int centre = std::uniform_int_distribution(12, 36)(random);
    for (int i = 0; i < std::ssize(images); ++i) {
      masks[i] = std::hypot(i / kSide % kSide - centre, i % kSide - centre) < 12 ? 1 : 0;
      images[i] = std::normal_distribution<float>(masks[i])(random);
    }
    session.feed("image", images);
    session.feed("mask", masks);
    if (step % 10 == 0)
      std::cout << "step " << step << ": loss on unseen data " << *session.evaluate() << '\n';
    session.step();
  }
  session.save_weights("segmenter.safetensors");
} catch (const ooc::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
