#include "train/model_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/file_names.h"
#include "base/hints.h"
#include "base/random.h"
#include "base/text.h"
#include "ooc/error.h"
#include "storage/safetensors.h"
#include "storage/transpose.h"
#include "train/spread_state.h"

namespace ooc {
namespace {

std::size_t taps_of(Shape shape) { return shape.pixels() / shape.n; }

/// A filter changes its order within each output channel, so it goes by whole ones.
std::int64_t chunk_elements(Shape shape) {
  // Larger parts suit a disk, but must not raise the minimum budget of a small model.
  const auto wanted = static_cast<std::int64_t>(
      std::clamp(std::bit_floor(static_cast<Bytes>(shape.elements()) / 256), 64 * kKiB, kMiB));
  const std::int64_t unit = taps_of(shape) > 1 ? shape.elements() / shape.n : 1;
  return std::min(shape.elements(), std::max<std::int64_t>(wanted / unit, 1) * unit);
}

/// Calls visit(first element, buffer for PyTorch's order, buffer for ours) for each part.
template <class Visit>
void for_each_chunk(Shape shape, const Visit& visit) {
  const std::int64_t chunk = chunk_elements(shape);
  std::vector<float> theirs(chunk);
  const platform::Pages aligned(chunk * sizeof(float));
  const std::span ours(reinterpret_cast<float*>(aligned.bytes().data()), chunk);
  for (std::int64_t first = 0; first < shape.elements(); first += chunk) {
    const std::int64_t count = std::min(chunk, shape.elements() - first);
    visit(first, std::span(theirs).first(count), ours.first(count));
  }
}

/// The channels to transpose against the taps. With one tap, nothing moves.
std::size_t channels_of(Shape shape) { return taps_of(shape) > 1 ? shape.c : 1; }

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

void require_finite(const StateSpec& spec, const std::filesystem::path& path,
                    std::span<const float> values) {
  if (all_finite(values)) return;
  throw RunError(fmt::format(R"("{}" is not finite, so {} was not written. Try a lower "lr".)",
                             spec.name, path.string()));
}

void draw_initial_values(const StateSpec& spec, const Random& random, std::int64_t first,
                         std::span<float> values) {
  const auto& [centres, spread, read, is_normal, zero_row] = spec.initial;
  if (read) {
    read(first, values);
    if (all_finite(values)) return;
    throw InputError(fmt::format(
        R"("{}" of the imported model holds NaN or infinity. Export the model with finite values.)",
        spec.name));
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float centre = centres[centres.size() == 1 ? 0 : first + i];
    const std::int64_t element = first + static_cast<std::int64_t>(i);
    const auto draw = [&, normal = is_normal] {
      if (!normal) return 2 * random.uniform(element) - 1;
      return std::sqrt(-2 * std::log(1 - random.uniform(2 * element))) *
             std::cos(2 * std::numbers::pi_v<float> * random.uniform(2 * element + 1));
    };
    values[i] = spread == 0 ? centre : centre + spread * draw();
    if (zero_row >= 0 && element / spec.shape.c == zero_row) values[i] = 0;
  }
}

void read_finite(const TensorFile& file, const std::string& name, std::int64_t first,
                 std::span<float> values) {
  file.read(name, first, values);
  if (all_finite(values)) return;
  throw InputError(fmt::format(
      R"({}: "{}" holds NaN or infinity. Use weights from before the training diverged.)",
      file.path.string(), name));
}

WeightsMatch match_exactly(const std::filesystem::path& path, const StoredTensors& found,
                           const StoredTensors& needed, std::string_view advice) {
  WeightsMatch match(path, found, needed);
  if (match.is_exact()) return match;
  throw InputError(fmt::format("{}: these weights do not fit the graph. {} {}", path.string(),
                               match.differences,
                               match.weights > 0 ? advice : "Are they for another graph?"));
}

WeightsMatch match_partly(const TensorFile& file, const StoredTensors& needed) {
  WeightsMatch match(file.path, file.tensors, needed);
  if (match.weights > 0 || match.is_exact()) return match;
  throw InputError(fmt::format("{}: none of these weights fits the graph by name and shape. {}",
                               file.path.string(), match.differences));
}

StoredTensors weights_among(std::span<const StateSpec> state) {
  StoredTensors tensors;
  for (const StateSpec& spec : state) {
    if (spec.is_weight()) tensors[spec.name] = {kFloat32, spec.dims};
  }
  return tensors;
}

}  // namespace

void save_with_stored_weights(const Model& model, const std::filesystem::path& weights,
                              const std::filesystem::path& path) {
  const Network network = build_prediction(model, 1);
  const TensorFile file = open_weights(weights);
  const WeightsMatch match = match_exactly(weights, file.tensors, weights_among(network.state),
                                           "Export with the graph that they were trained with.");
  model.file->save_with(path, [&](const std::string& name, const Transfer& sink) {
    if (!match.fitting.contains(name)) return false;
    const Shape shape = std::ranges::find(network.state, name, &StateSpec::name)->shape;
    for_each_chunk(shape, [&](std::int64_t first, std::span<float> values, std::span<float>) {
      read_finite(file, name, first, values);
      sink(first, values);
    });
    return true;
  });
}

void require_weights(const Model& model, const Options& options, std::string_view use) {
  if (options.weights) return;
  if (model.file) {
    if (options.on_notice)
      options.on_notice("No weights were given, so those of the imported model are used.");
  } else if (!build_prediction(model, 1).state.empty()) {
    throw InputError(
        fmt::format("{} needs trained weights. Give {} with the weights.safetensors that "
                    "training wrote.",
                    use, hint("weights")));
  }
}

ModelState::ModelState(std::vector<StateSpec> state, const std::vector<CounterSpec>& counters,
                       Engine& engine, std::shared_ptr<const ModelFile> imported)
    : state_(std::move(state)), engine_(engine), imported_(std::move(imported)) {
  for (const CounterSpec& counter : counters) {
    counts_[counter.name] = counter.initial;
    if (!counter.copy.empty()) counters_by_copy_[counter.copy] = counter.name;
  }
}

Bytes ModelState::staging_bytes(std::span<const StateSpec> state) {
  std::int64_t most = 0;
  for (const StateSpec& spec : state) most = std::max(most, chunk_elements(spec.shape));
  return 2 * most * sizeof(float);
}

void ModelState::import_tensor(const StateSpec& spec, const Transfer& source) {
  engine_.settle();
  for_each_chunk(spec.shape,
                 [&](std::int64_t first, std::span<float> theirs, std::span<float> ours) {
                   source(first, theirs);
                   transpose(theirs, ours, channels_of(spec.shape), taps_of(spec.shape));
                   write_state(engine_, spec, first, ours);
                 });
}

void ModelState::export_tensor(const StateSpec& spec, const Transfer& sink) {
  engine_.settle();
  for_each_chunk(spec.shape,
                 [&](std::int64_t first, std::span<float> theirs, std::span<float> ours) {
                   read_state(engine_, spec, first, ours);
                   transpose(ours, theirs, taps_of(spec.shape), channels_of(spec.shape));
                   sink(first, theirs);
                 });
}

StoredTensors ModelState::list_weights() const {
  StoredTensors tensors = weights_among(state_);
  for (const auto& entry : counts_) tensors[entry.first] = {kInt64, {}};
  return tensors;
}

StoredTensors ModelState::list_moments(bool amid_step) const {
  StoredTensors tensors;
  for (const StateSpec& spec : state_) {
    if (spec.is_optimizers(amid_step)) tensors[spec.name] = {kFloat32, spec.dims};
  }
  return tensors;
}

void ModelState::draw_missing(std::uint64_t seed, const StoredTensors& present) {
  for (const StateSpec& spec : state_) {
    const Initial& initial = spec.initial;
    const bool stays_zero =
        !initial.read && initial.spread == 0 && initial.values == std::vector{0.0F};
    if (stays_zero || present.contains(spec.name)) continue;
    const Random random = Random(seed).fork("weights").fork(spec.name);
    import_tensor(spec, [&](std::int64_t first, std::span<float> values) {
      draw_initial_values(spec, random, first, values);
    });
  }
  copy_counts();
}

void ModelState::replace_internal(std::span<const StateSpec> specs) {
  const auto is_internal = [](const StateSpec& spec) {
    return spec.kind == StateSpec::Kind::internal;
  };
  std::erase_if(state_, is_internal);
  for (const StateSpec& spec : specs) {
    if (!is_internal(spec)) continue;
    import_tensor(state_.emplace_back(spec), [&](std::int64_t first, std::span<float> values) {
      draw_initial_values(spec, Random(0), first, values);
    });
  }
  copy_counts();
}

void ModelState::copy_counts() {
  for (const StateSpec& spec : state_) {
    const auto counter = counters_by_copy_.find(spec.name);
    if (counter == counters_by_copy_.end()) continue;
    import_tensor(spec, [&](std::int64_t, std::span<float> values) {
      std::ranges::fill(values,
                        static_cast<float>(std::max<std::int64_t>(counts_.at(counter->second), 0)));
    });
  }
}

void ModelState::import_file(const TensorFile& file, const StoredTensors& taken) {
  for (const StateSpec& spec : state_) {
    if (!taken.contains(spec.name)) continue;
    import_tensor(spec, [&](std::int64_t first, std::span<float> values) {
      read_finite(file, spec.name, first, values);
    });
  }
  for (auto& [name, count] : counts_) {
    if (taken.contains(name)) file.read(name, 0, std::span(&count, 1));
  }
  copy_counts();
}

void ModelState::start_from(std::uint64_t seed, const TensorFile& file,
                            const StoredTensors& taken) {
  draw_missing(seed, taken);
  import_file(file, taken);
}

void ModelState::initialize(std::uint64_t seed, const Options& options) {
  if (!options.weights) {
    if (options.partial_weights)
      throw InputError("partial_weights needs a file in weights. Name one, or turn it off.");
    return draw_missing(seed, {});
  }
  const TensorFile file = open_weights(*options.weights);
  const WeightsMatch match =
      options.partial_weights
          ? match_partly(file, list_weights())
          : match_exactly(file.path, file.tensors, list_weights(),
                          "To take only those that fit, add " + hint("partial_weights") + ".");
  start_from(seed, file, match.fitting);
  if (match.is_exact() || !options.on_notice) return;
  const std::size_t left = match.report.missing.size() + match.report.mismatched.size();
  options.on_notice(fmt::format("{} gave {} of the graph's {} weights{}. {}", file.path.string(),
                                match.weights, match.weights + left,
                                left > 0 ? ", and the rest keep their initial values" : "",
                                match.differences));
}

void ModelState::initialize_to_predict(const std::optional<std::filesystem::path>& weights) {
  if (!weights) return draw_missing(0, {});
  const TensorFile file = open_weights(*weights);
  start_from(0, file,
             match_exactly(file.path, file.tensors, list_weights(),
                           "Predict with the graph that they were trained with.")
                 .fitting);
}

void ModelState::initialize(const Checkpoint& checkpoint, bool amid_step) {
  const TensorFile& file = checkpoint.contents;
  StoredTensors weights = file.tensors;
  StoredTensors moments;
  for (const std::string& name : checkpoint.optimizer) moments.insert(weights.extract(name));
  StoredTensors taken = match_exactly(file.path, weights, list_weights(),
                                      "Change the graph back, or start a new run from those that "
                                      "fit with " +
                                          hint("weights") + " and " + hint("partial_weights") + ".")
                            .fitting;
  if (!WeightsMatch(file.path, moments, list_moments(amid_step)).is_exact()) {
    throw InputError(
        fmt::format("{0}: it was written with another optimizer, or other frozen layers. Change "
                    "the graph back, or start a new run from its weights with {1}.",
                    file.path.string(), hint("weights", file.path.string())));
  }
  taken.merge(moments);
  start_from(0, file, taken);
}

WeightsReport ModelState::load_weights(const std::filesystem::path& path, bool partly) {
  const TensorFile file = open_weights(path);
  WeightsMatch match =
      partly ? match_partly(file, list_weights())
             : match_exactly(path, file.tensors, list_weights(),
                             "To take only those that fit, " +
                                 hint_in_words("load_partly", "call load_matching_weights") + ".");
  for (const StateSpec& spec : state_) {
    if (!match.fitting.contains(spec.name)) continue;
    for_each_chunk(spec.shape, [&](std::int64_t first, std::span<float> values, std::span<float>) {
      read_finite(file, spec.name, first, values);
    });
  }
  import_file(file, match.fitting);
  return std::move(match.report);
}

void ModelState::export_finite(const StateSpec& spec, const std::filesystem::path& path,
                               const Transfer& sink) {
  export_tensor(spec, [&](std::int64_t first, std::span<float> values) {
    require_finite(spec, path, values);
    sink(first, values);
  });
}

void ModelState::save_onnx(const std::filesystem::path& path) {
  if (!imported_) {
    throw InputError(path.string() +
                     ": only a model that was imported from ONNX can be saved as ONNX. Save to a "
                     ".safetensors file.");
  }
  imported_->save_with(path, [&](const std::string& name, const Transfer& sink) {
    const auto spec = std::ranges::find(state_, name, &StateSpec::name);
    if (spec == state_.end() || !spec->is_weight()) return false;
    export_finite(*spec, path, sink);
    return true;
  });
}

void ModelState::save_weights(const std::filesystem::path& path) {
  const bool writes = engine_.processes().is_writer_of(path);
  engine_.processes().together([&] {
    if (writes) names_onnx(path) ? save_onnx(path) : save_safetensors(path);
  });
}

void ModelState::save_safetensors(const std::filesystem::path& path) {
  SafetensorsWriter file(path, list_weights());
  for (const StateSpec& spec : state_) {
    if (!spec.is_weight()) continue;
    export_finite(spec, path, [&](std::int64_t first, std::span<float> values) {
      file.write(spec.name, first, values);
    });
  }
  for (const auto& [name, count] : counts_) file.write(name, 0, std::span(&count, 1));
  file.commit();
}

void ModelState::save_checkpoint(const std::filesystem::path& path,
                                 const nlohmann::ordered_json& progress, bool amid_step) {
  ProcessGroup& processes = engine_.processes();
  const bool writes = processes.is_writer_of(path);
  std::optional<CheckpointWriter> file;
  processes.together([&] {
    if (writes) file.emplace(path, list_weights(), list_moments(amid_step), progress);
  });
  for (const StateSpec& spec : state_) {
    if (!spec.is_weight() && !spec.is_optimizers(amid_step)) continue;
    const auto save = [&](std::span<float> values) {
      require_finite(spec, path, values);
      if (file) file->write(spec.name, std::as_bytes(values));
    };
    if (spec.spread != Spread::whole) {
      export_tensor(spec, [&](std::int64_t, std::span<float> values) {
        processes.together([&] { save(values); });
      });
      continue;
    }
    processes.together([&] {
      if (file) export_tensor(spec, [&](std::int64_t, std::span<float> values) { save(values); });
    });
  }
  processes.together([&] {
    if (!file) return;
    for (const auto& [name, count] : counts_)
      file->write(name, std::as_bytes(std::span(&count, 1)));
    file->commit();
  });
}

void ModelState::adopt_leaders_weights() {
  ProcessGroup& processes = engine_.processes();
  if (processes.count() == 1) return;
  engine_.settle();
  for (const StateSpec& spec : state_) {
    if (!spec.is_weight()) continue;
    for_each_chunk(spec.shape, [&](std::int64_t first, std::span<float>, std::span<float> values) {
      read_state(engine_, spec, first, values);
      const std::vector<std::size_t> hashes = processes.gather_values(std::hash<std::string_view>()(
          {reinterpret_cast<const char*>(values.data()), values.size_bytes()}));
      if (std::ranges::count(hashes, hashes.front()) == processes.count()) return;
      processes.broadcast(values, 0);
      write_state(engine_, spec, first, values);
    });
  }
}

void ModelState::count_batches(std::span<const CounterSpec> counters, int batches) {
  for (const CounterSpec& counter : counters) {
    if (counter.counts) counts_[counter.name] += batches;
  }
}

}  // namespace ooc
