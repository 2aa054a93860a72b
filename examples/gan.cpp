// A super-resolution GAN: two optimizers in one budget, and a critic that is applied twice.
// Usage: ooc-example-gan [STEPS [weights.safetensors]]
#include <cmath>
#include <iostream>

#include "ooc/ooc.h"

namespace {

constexpr int kBatch = 4;
constexpr int kSide = 32;  // Of the sharp images. The generator sees them at half that.

ooc::Settings convolution(int channels, int stride = 1) {
  return {{"out_channels", channels}, {"kernel_size", 3}, {"stride", stride}, {"padding", 1}};
}

std::string add_generator(ooc::GraphBuilder& graph, const std::string& small) {
  return graph.module("generator", [&] {
    const std::string skip = graph.layer("prelu", graph.layer("conv2d", small, convolution(16)));
    std::string x = graph.layer("tanh", graph.layer("conv2d", skip, convolution(16)));
    x = graph.layer("conv2d", graph.layer("add", {skip, x}), convolution(12));
    return graph.layer("sigmoid", graph.layer("pixel_shuffle", x, {{"upscale_factor", 2}}));
  });
}

std::string add_critic(ooc::GraphBuilder& graph, const std::string& image) {
  return graph.module("critic", [&] {
    std::string x = graph.layer("silu", graph.layer("conv2d", image, convolution(16, 2)));
    ooc::Settings unbiased = convolution(32, 2);
    unbiased.emplace_back("bias", false);
    x = graph.layer("silu", graph.layer("batch_norm", graph.layer("conv2d", x, unbiased)));
    return graph.layer("linear", graph.layer("flatten", x), {{"out_features", 1}});
  });
}

/// Stands in for a loader of photographs: stripes whose direction differs for each sample.
std::vector<float> sharp_images(int step) {
  std::vector<float> values;
  for (int plane = step * kBatch * 3; plane < (step + 1) * kBatch * 3; ++plane) {
    const int sample = plane / 3;
    for (int row = 0; row < kSide; ++row) {
      for (int column = 0; column < kSide; ++column) {
        const double phase = row * std::sin(sample) + column * std::cos(sample) + plane;
        values.push_back(static_cast<float>(0.5 + 0.4 * std::sin(0.7 * phase)));
      }
    }
  }
  return values;
}

}  // namespace

int main(int argc, char** argv) try {
  ooc::GraphBuilder graph;
  const std::string sharp = graph.input("sharp", {{"shape", {3, kSide, kSide}}});
  const std::string made =
      add_generator(graph, graph.layer("avg_pool2d", sharp, {{"kernel_size", 2}}));
  const std::string verdict_on_real = add_critic(graph, sharp);
  const std::string verdict_on_made = add_critic(graph, made);

  const ooc::StepSpec critic{
      .name = "critic",
      .losses = {{"bce_with_logits", {{"input", verdict_on_real}, {"target", 1}}},
                 {"bce_with_logits", {{"input", verdict_on_made}, {"target", 0}}}},
      .optimizer = ooc::OpSpec{"adam", {{"lr", 2e-4}, {"betas", {0.5, 0.999}}}},
      .trains = {"critic"}};
  const ooc::StepSpec generator{
      .name = "generator",
      .losses = {{"mse", {{"input", made}, {"target", sharp}}},
                 {"bce_with_logits",
                  {{"input", verdict_on_made}, {"target", 1}, {"factor", 0.01}}}},
      .optimizer = ooc::OpSpec{"adam", {{"lr", 2e-3}}},
      .trains = {"generator"}};
  ooc::Session session(graph.build(),
                       {.device_memory = ooc::Budget::parse("512KiB"), .batch_size = kBatch},
                       {critic, generator});

  std::cout.precision(7);
  for (int step = 0; step < (argc > 1 ? std::stoi(argv[1]) : 100); ++step) {
    session.feed(sharp, sharp_images(step));
    std::cout << "critic " << session.step("critic");
    std::cout << " generator " << session.step("generator") << '\n';
  }
  if (argc > 2) session.save_weights(argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
