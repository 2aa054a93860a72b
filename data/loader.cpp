#include "data/loader.h"

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "base/random.h"
#include "data/normalization.h"
#include "data/sample_check.h"
#include "data/subsets.h"
#include "ooc/error.h"

namespace ooc {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point time) {
  return std::chrono::duration<double>(Clock::now() - time).count();
}

/// Within each `whole` of consecutive values, reverses the order of its parts.
void reverse_parts(std::span<float> values, std::int64_t whole, std::int64_t part) {
  for (auto start = values.begin(); start != values.end(); start += whole) {
    for (auto low = start, high = start + whole - part; low < high; low += part, high -= part) {
      std::swap_ranges(low, low + part, high);
    }
  }
}

}  // namespace

std::optional<std::string> WaitWatch::add(double waited_seconds, double whole_seconds) {
  constexpr double kWorthMentioningSeconds = 1;
  waited_ += waited_seconds;
  whole_ += whole_seconds;
  if (++batches_ < 2 || has_spoken_ || waited_ < std::max(whole_ / 2, kWorthMentioningSeconds))
    return {};
  has_spoken_ = true;
  return fmt::format(
      "The bottleneck is loading the data: a batch waits {:.2g} s of its {:.2g} s for its samples. "
      "A file is decoded for each use, so cut or shrink large ones beforehand, or store the "
      "samples "
      "as tiled TIFF, .npy or HDF5.",
      waited_ / batches_, whole_ / batches_);
}

void keep_as_bytes(std::vector<InputSpec>& inputs, std::initializer_list<const Dataset*> datasets) {
  constexpr Bytes kWorthwhileBytes = 64 * kMiB;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    InputSpec& input = inputs[index];
    input.is_kept_as_bytes = !input.is_labels() && !input.is_target &&
                             input.shape(1).bytes() >= kWorthwhileBytes &&
                             std::ranges::all_of(datasets, [&](const Dataset* data) {
                               return data == nullptr || data->has_byte_levels(index);
                             });
  }
}

std::optional<double> seconds_to_read_sample(Dataset& dataset, std::size_t inputs) {
  constexpr std::int64_t kMostSamples = 8;
  constexpr double kEnoughSeconds = 0.3;
  const Clock::time_point start = Clock::now();
  std::int64_t done = 0;
  try {
    for (; done < std::min(dataset.size(), kMostSamples) && seconds_since(start) < kEnoughSeconds;
         ++done) {
      for (std::size_t input = 0; input < inputs; ++input) {
        dataset.read(done, input, {}, [](std::int64_t, std::span<float>) {});
      }
    }
  } catch (const InputError&) {
    return {};  // A run that needs the sample says what is wrong with it.
  }
  return seconds_since(start) / static_cast<double>(done);
}

Loader::Loader(Dataset& dataset, std::vector<InputSpec> inputs, TrainSettings settings,
               const Engine& engine)
    : dataset_(dataset),
      inputs_(std::move(inputs)),
      settings_(std::move(settings)),
      augmenter_(settings_.augmentation, inputs_, engine.spill_dir()),
      engine_(engine) {}

Bytes Loader::working_bytes(const Dataset& dataset) {
  return dataset.working_bytes() + dataset.size() * sizeof(std::int64_t);
}

std::int64_t Loader::batches_per_epoch() const {
  return ceil_div<std::int64_t>(dataset_.size(), settings_.batch_size);
}

const std::vector<std::int64_t>& Loader::order_of(std::int64_t epoch) {
  if (std::exchange(ordered_epoch_, epoch) == epoch) return order_;
  order_.resize(dataset_.size());
  std::iota(order_.begin(), order_.end(), 0);
  if (settings_.shuffle) shuffle(order_, Random(settings_.seed).fork("shuffle").fork(epoch));
  return order_;
}

void Loader::check_samples(std::int64_t batches, const Notify& notify) {
  constexpr std::int64_t kAlwaysChecked = 1000;
  constexpr std::int64_t kWorthMentioning = 100;
  const std::int64_t used = std::min(batches, batches_per_epoch()) * settings_.batch_size;
  const std::int64_t count = std::min(dataset_.size(), std::max(used, kAlwaysChecked));
  if (count >= kWorthMentioning) {
    notify(fmt::format("Checking {} of the {} samples.", count, dataset_.size()));
  }
  SampleCheck sample_check(dataset_, inputs_);
  for (const std::int64_t sample : std::span(order_of(0)).first(count)) sample_check.add(sample);
  for (const std::string& warning : sample_check.warnings()) notify(warning);
}

Batch Loader::describe(std::int64_t number) const {
  const std::int64_t left = dataset_.size() - number % batches_per_epoch() * settings_.batch_size;
  const auto size = static_cast<int>(std::min<std::int64_t>(left, settings_.batch_size));
  return {size, static_cast<int>(number % kBatchSlots), engine_.division().own_share(size)};
}

void Loader::load_sample(std::int64_t epoch, std::int64_t sample, int row, int slot) {
  const Random random = Random(settings_.seed).fork("augment").fork(epoch).fork(sample);
  const bool mirrors = settings_.mirrors && random.bits(0) % 2 == 1;
  const bool upends = settings_.upends && random.bits(1) % 2 == 1;
  const bool reverses_planes = settings_.reverses_planes && random.bits(4) % 2 == 1;
  const Crop crop = settings_.moves_crops
                        ? Crop{random.uniform(2), random.uniform(3), random.uniform(5)}
                        : Crop{};
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    const InputSpec& spec = inputs_[input];
    const Home& home = engine_.homes().of(Role::input, spec.name);
    const Shape shape = spec.shape(1);
    const Strides strides = Strides::dense(shape);
    const auto read = [&](const BandSink& sink) { dataset_.read(sample, input, crop, sink); };
    augmenter_.apply(input, random, read, [&](std::int64_t first, std::span<float> values) {
      if (home.type == ElementType::u8) restore_byte_levels(spec, first, values);
      std::int64_t plane = first / strides.d;
      first %= strides.d;
      if (mirrors && shape.w > 1) reverse_parts(values, strides.h, strides.w);
      if (upends && spec.is_spatial() && shape.h > 1) {
        reverse_parts(values, std::ssize(values), strides.h);
        first = strides.d - first - std::ssize(values);
      }
      if (reverses_planes) plane = shape.d - 1 - plane;
      engine_.write({home, row * strides.n + plane * strides.d + first, slot}, values);
    });
  }
}

void Loader::load(std::int64_t number) {
  const Batch batch = describe(number);
  const std::int64_t epoch = number / batches_per_epoch();
  const std::int64_t first =
      number % batches_per_epoch() * settings_.batch_size + batch.share.begin;
  for (int row = 0; row < batch.share.size(); ++row)
    load_sample(epoch, order_of(epoch)[first + row], row, batch.slot);
}

void Loader::wait_for(std::int64_t number) {
  if (std::exchange(prefetched_number_, -1) == number) {
    const Clock::time_point asked = Clock::now();
    prefetch_.get();
    const auto notice = waits_.add(seconds_since(asked), seconds_since(taken_));
    if (notice && notify_) notify_(*notice);
  } else {
    pause();
    load(number);
  }
}

Batch Loader::take(std::int64_t number) {
  engine_.processes().together([&] { wait_for(number); });
  taken_ = Clock::now();
  if (number + 1 < batches_) {
    prefetch_ = std::async(std::launch::async, [this, number] { load(number + 1); });
    prefetched_number_ = number + 1;
  }
  return describe(number);
}

void Loader::pause() {
  prefetched_number_ = -1;
  prefetch_ = {};  // Waits for it.
}

}  // namespace ooc
