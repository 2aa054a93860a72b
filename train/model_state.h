#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "model/network.h"
#include "runtime/engine.h"
#include "storage/checkpoint.h"
#include "train/weights_match.h"

namespace ooc {

/// Writes an imported model with the weights of a file. It needs no engine, and so no budget.
void save_with_stored_weights(const Model& model, const std::filesystem::path& weights,
                              const std::filesystem::path& path);

/// Throws InputError, which starts with `use`, unless the options or the model give trained
/// weights.
void require_weights(const Model& model, const Options& options, std::string_view use);

/// Initialises, loads and saves a network's state in its homes, a small part at a time.
class ModelState {
 public:
  ModelState(std::vector<StateSpec> state, const std::vector<CounterSpec>& counters, Engine& engine,
             std::shared_ptr<const ModelFile> imported = {});

  /// The host memory that any of these operations takes.
  static Bytes staging_bytes(std::span<const StateSpec> state);

  [[nodiscard]] const std::vector<StateSpec>& specs() const { return state_; }

  /// Takes the weights that the options name, if any, and gives all else its initial values. The
  /// engine must be new. Throws InputError unless they fit as well as the options demand.
  void initialize(std::uint64_t seed, const Options& options);
  /// The same, with exactly the network's weights and the optimizers' state.
  void initialize(const Checkpoint& checkpoint, bool amid_step = false);
  /// The same, with exactly the network's weights or with the initial ones.
  void initialize_to_predict(const std::optional<std::filesystem::path>& weights);

  /// Takes the internal state among `specs` in place of its own, and gives it its initial values.
  void replace_internal(std::span<const StateSpec> specs);

  /// Replaces the weights, or after an InputError none of them.
  WeightsReport load_weights(const std::filesystem::path& path, bool partly);

  /// For processes that may have been given different ones.
  void adopt_leaders_weights();

  /// As ONNX if the path says so, and else as safetensors. All processes call these two, and a path
  /// that several name is written once.
  void save_weights(const std::filesystem::path& path);
  void save_checkpoint(const std::filesystem::path& path, const nlohmann::ordered_json& progress,
                       bool amid_step = false);

  /// Notes that training batches have gone through the layers of these counters.
  void count_batches(std::span<const CounterSpec> counters, int batches);

  void import_tensor(const StateSpec& spec, const Transfer& source);
  void export_tensor(const StateSpec& spec, const Transfer& sink);

 private:
  [[nodiscard]] StoredTensors list_weights() const;
  [[nodiscard]] StoredTensors list_moments(bool amid_step) const;
  void draw_missing(std::uint64_t seed, const StoredTensors& present);
  void start_from(std::uint64_t seed, const TensorFile& file, const StoredTensors& taken);
  void import_file(const TensorFile& file, const StoredTensors& taken);
  void copy_counts();
  void save_safetensors(const std::filesystem::path& path);
  void save_onnx(const std::filesystem::path& path);
  void export_finite(const StateSpec& spec, const std::filesystem::path& path,
                     const Transfer& sink);

  std::vector<StateSpec> state_;
  std::map<std::string, std::int64_t> counts_;
  std::map<std::string, std::string> counters_by_copy_;
  Engine& engine_;
  std::shared_ptr<const ModelFile> imported_;
};

}  // namespace ooc
