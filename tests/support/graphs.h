// graph.json texts for tests.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "model/model.h"

namespace ooc::test {

/// A graph from "image" to "mask", trained by cross entropy.
struct GraphText {
  Dims image;
  std::string layers;  ///< Without the brackets.
  Dims mask;
  int classes = 3;
  std::string optimizer = R"({"op": "sgd", "lr": 0.1})";
  std::string loss_attributes;  ///< Each after a comma.
  std::string more_keys;        ///< Each after a comma.
  std::string more_inputs;      ///< Each after a comma.
  std::string other_loss;       ///< In place of cross entropy.
  int least_batch_size = 1;

  [[nodiscard]] std::string json() const;
  [[nodiscard]] Model model() const;
};

/// Two levels, with a skip connection, on 3 x 32 x 24 images.
GraphText small_unet();

/// The same with all that a checkpoint must carry, on the files of `write_road_pairs`. Nine of
/// those make 4 epochs of 2 steps. It saves after every step.
GraphText restless_unet();

/// Into images/ and masks/, a little larger than the U-Nets take.
void write_road_pairs(const std::filesystem::path& folder, int count);

/// A few layers, losses and an optimizer of any kind, with odd sizes and attributes. `smooth`
/// leaves out those with kinks, where rounding can flip a gradient.
GraphText random_graph(std::uint64_t seed, bool smooth);
/// What that gives for every fourth seed: a smooth graph on tensors of any rank.
GraphText random_tensor_graph(std::uint64_t seed);
/// Layers with windows, on volumes or for every fourth seed on sequences.
GraphText random_volume_graph(std::uint64_t seed, bool smooth);

}  // namespace ooc::test
