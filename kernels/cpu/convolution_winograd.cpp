// The image is covered by *patches* of 4x4 outputs. A batch of patches is transformed to 36 points,
// multiplied by the transformed filter in 36 independent products, and transformed back. The
// scratch does not grow with the number of threads: they share a batch, or divide its room.
#include <algorithm>
#include <atomic>

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/panels.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/winograd_squares.h"
#include "kernels/cpu/winograd_transforms.h"

namespace ooc::kernels::cpu {
namespace {

using namespace winograd;  // NOLINT(google-build-using-namespace)
using Pass = Convolution::Pass;

constexpr int kPlanes = kPoints * kPoints;

constexpr std::int64_t in_whole_panels(std::int64_t columns) {
  return ceil_div<std::int64_t>(columns, kPanelColumns) * kPanelColumns;
}

/// An odd number of cache lines, so that neighbours fall into different cache sets.
constexpr std::int64_t staggered(std::int64_t elements) {
  return in_whole_panels(elements) | kPanelColumns;
}

/// One matrix for each of the 36 points.
struct Planes {
  Planes(std::int64_t rows, int columns)
      : pitch(columns > 2 * kPanelColumns ? staggered(columns) : in_whole_panels(columns)),
        stride(staggered(rows * pitch)) {}

  [[nodiscard]] std::int64_t elements() const { return kPlanes * stride; }
  [[nodiscard]] Matrix plane(std::int64_t index) const { return {data + index * stride, pitch}; }
  [[nodiscard]] Square row(std::int64_t index) const {
    return Square::whole(data + index * pitch, kPoints, stride);
  }

  std::int64_t pitch;
  std::int64_t stride;
  float* data = nullptr;
};

/// The channels that are multiplied away, and those that result.
std::pair<int, int> sources_and_results(const ConvolutionCall& call) {
  const std::pair channels(call.x.shape().c, call.y.shape().c);
  return call.pass == Pass::forward ? channels : std::pair(channels.second, channels.first);
}

/// The gradient is outputs by inputs. The filter is panel after panel, each sources by 16 results.
Planes filter_planes(const ConvolutionCall& call) {
  const auto [sources, results] = sources_and_results(call);
  if (call.pass == Pass::weight_gradient) return {sources, results};
  return {std::int64_t{sources} * ceil_div(results, kPanelColumns), kPanelColumns};
}

/// Patches by channels.
struct PatchBatch {
  PatchBatch(const ConvolutionCall& call, std::int64_t patches)
      : xs(patches, call.x.shape().c), ys(patches, call.y.shape().c) {}

  [[nodiscard]] std::int64_t elements() const { return xs.elements() + ys.elements(); }
  [[nodiscard]] PatchBatch at(float* data) const {
    PatchBatch placed = *this;
    placed.xs.data = data;
    placed.ys.data = data + xs.elements();
    return placed;
  }

  Planes xs, ys;
};

/// Patches are numbered like the pixels of this box.
Box patch_grid(const ConvolutionCall& call) {
  const Box& box = (call.pass == Pass::input_gradient ? call.x : call.y).box();
  return {box.n, {0, ceil_div(box.h.size(), kOutputs)}, {0, ceil_div(box.w.size(), kOutputs)}, {}};
}

Bytes filter_bytes(const ConvolutionCall& call) {
  return sizeof(float) * filter_planes(call).elements();
}

Bytes batch_bytes(const ConvolutionCall& call, std::int64_t patches) {
  return sizeof(float) * PatchBatch(call, patches).elements();
}

/// The size of the equal batches that fit in `bytes`, or 0 if the algorithm would not pay.
std::int64_t batch_size(const ConvolutionCall& call, Bytes bytes) {
  constexpr std::int64_t kFewestPatches = 8;
  const auto dense_3 = [](const Window& window) {
    return window.size == kTaps && window.stride == 1 && window.dilation == 1;
  };
  if (!dense_3(call.rows) || !dense_3(call.columns) || call.groups() > 1 ||
      std::min(call.x.shape().c, call.y.shape().c) < kVectorLanes) {
    return 0;
  }
  const std::int64_t patches = patch_grid(call).shape().pixels();
  const PatchBatch one(call, 1);
  const Bytes patch_bytes = sizeof(float) * kPlanes * (one.xs.pitch + one.ys.pitch);
  std::int64_t most = std::min(patches, static_cast<std::int64_t>(bytes / patch_bytes));
  while (most > 0 && batch_bytes(call, most) > bytes) --most;
  return most < kFewestPatches ? 0 : ceil_div(patches, ceil_div(patches, most));
}

std::int64_t batch_size_in_scratch(const ConvolutionCall& call, Bytes scratch) {
  return scratch > filter_bytes(call) ? batch_size(call, scratch - filter_bytes(call)) : 0;
}

/// Such a filter stays in the shared cache, so a thread can read all of it for every few patches.
bool has_small_filter(const ConvolutionCall& call) { return filter_bytes(call) <= 3 * kMiB; }

class Winograd : ConvolutionCall {
 public:
  Winograd(const ConvolutionCall& call, float* scratch, std::int64_t batch)
      : ConvolutionCall(call),
        grid_(patch_grid(call)),
        patches_(grid_.shape().pixels()),
        batch_(batch),
        filter_(filter_planes(call)),
        shared_(PatchBatch(call, batch).at(scratch + filter_.elements())) {
    filter_.data = scratch;
  }

  void run() const {
    if (pass != Pass::weight_gradient) {
      transform_filter();
      if (has_small_filter(*this) && try_batches_of_each_thread()) return;
    }
    const auto together = [](std::int64_t count, std::int64_t grain, const auto& body) {
      parallel_for(count, grain, body);
    };
    for (std::int64_t first = 0; first < patches_; first += batch_) {
      const std::int64_t count = std::min(batch_, patches_ - first);
      if (pass == Pass::weight_gradient) {
        add_filter_gradient(first, count);
      } else {
        correlate(shared_, first, count, together);
      }
    }
    if (pass == Pass::weight_gradient) transform_filter_gradient();
  }

 private:
  static constexpr std::int64_t kGrain = 4;

  [[nodiscard]] Pixel corner(const View& covered, std::int64_t patch) const {
    const Pixel position = pixel_at(grid_, patch);
    return {position.n, covered.box().h.begin + kOutputs * position.h,
            covered.box().w.begin + kOutputs * position.w};
  }

  /// The input gradient is a correlation too, with the filter turned by half a circle.
  [[nodiscard]] Pixel source_corner(Pixel output) const {
    const auto start = [&](const Window& window) {
      return pass == Pass::input_gradient ? window.padding - (kTaps - 1) : -window.padding;
    };
    return {output.n, output.h + start(rows), output.w + start(columns)};
  }

  /// By source, tap and result, for 16 sources and 16 results.
  using FilterBlock =
      std::array<std::array<std::array<float, kPanelColumns>, kTaps * kTaps>, kPanelColumns>;

  [[nodiscard]] FilterBlock filter_block(Range sources, Range results) const {
    const bool forward = pass == Pass::forward;
    const Range outputs = forward ? results : sources;
    const Range inputs = forward ? sources : results;
    FilterBlock block{};
    for (int output = 0; output < outputs.size(); ++output) {
      for (int tap = 0; tap < taps(); ++tap) {
        const float* weights =
            w.data() + ((outputs.begin + std::int64_t{output}) * taps() + tap) * w.shape().c +
            inputs.begin;
        if (forward) {
          for (int input = 0; input < inputs.size(); ++input)
            block[input][tap][output] = weights[input];
        } else {
          each({0, inputs.size()},
               [&](int input) { block[output][taps() - 1 - tap][input] = weights[input]; });
        }
      }
    }
    return block;
  }

  void transform_filter() const {
    const std::pair<int, int> channels = sources_and_results(*this);
    const int source_blocks = ceil_div(channels.first, kPanelColumns);
    const int panels = ceil_div(channels.second, kPanelColumns);
    parallel_for(std::int64_t{panels} * source_blocks, 1, [&](std::int64_t job) {
      const auto nth = [](std::int64_t index, int size) {
        return Range{0, kPanelColumns}
            .shifted(static_cast<int>(index) * kPanelColumns)
            .within({0, size});
      };
      const std::int64_t panel = job / source_blocks;
      const Range sources = nth(job % source_blocks, channels.first);
      FilterBlock block = filter_block(sources, nth(panel, channels.second));
      for (int source = 0; source < sources.size(); ++source) {
        transform<FilterToPoints>(Square::whole(block[source].front().data(), kTaps, kPanelColumns),
                                  filter_.row(panel * channels.first + sources.begin + source),
                                  kPanelColumns);
      }
    });
  }

  /// A batch then stays in its core's own cache, and no thread waits for another. The bits are
  /// those of a shared batch.
  [[nodiscard]] bool try_batches_of_each_thread() const {
    constexpr std::int64_t kOwnPatches = 18;
    const PatchBatch own(*this, kOwnPatches);
    const int threads = thread_count();
    if (threads * own.elements() > shared_.elements()) return false;
    const auto alone = [](std::int64_t count, std::int64_t /*grain*/, const auto& body) {
      for (std::int64_t item = 0; item < count; ++item) body(item);
    };
    std::atomic<std::int64_t> next = 0;
    parallel_for(threads, 1, [&](std::int64_t thread) {
      const PatchBatch batch = own.at(shared_.xs.data + thread * own.elements());
      for (std::int64_t first = 0; (first = next.fetch_add(kOwnPatches)) < patches_;) {
        correlate(batch, first, std::min(kOwnPatches, patches_ - first), alone);
      }
    });
    return true;
  }

  template <class ForEach>
  void correlate(const PatchBatch& batch, std::int64_t first, std::int64_t count,
                 const ForEach& for_each) const {
    const bool forward = pass == Pass::forward;
    const View& in = forward ? x : y;
    const View& out = forward ? y : x;
    const Planes& in_points = forward ? batch.xs : batch.ys;
    const Planes& out_points = forward ? batch.ys : batch.xs;
    for_each(count, kGrain, [&](std::int64_t patch) {
      transform<InputToPoints>(Square::in(in, source_corner(corner(out, first + patch))),
                               in_points.row(patch), in.shape().c);
    });
    for_each(kPlanes, 1, [&](std::int64_t point) {
      multiply_panels({count, in_whole_panels(out.shape().c), in.shape().c, in_points.plane(point),
                       filter_.plane(point), out_points.plane(point)},
                      std::int64_t{in.shape().c} * kPanelColumns);
    });
    for_each(count, kGrain, [&](std::int64_t patch) {
      transform<PointsToOutput>(out_points.row(patch), Square::in(out, corner(out, first + patch)),
                                out.shape().c, accumulates);
    });
  }

  void add_filter_gradient(std::int64_t first, std::int64_t count) const {
    parallel_for(count, kGrain, [&](std::int64_t patch) {
      const Pixel start = corner(y, first + patch);
      transform<InputToPoints>(Square::in(x, source_corner(start)), shared_.xs.row(patch),
                               x.shape().c);
      transform<OutputToPoints>(Square::in(y, start), shared_.ys.row(patch), y.shape().c);
    });
    parallel_for(kPlanes, 1, [&](std::int64_t point) {
      multiply_panels(
          {y.shape().c, in_whole_panels(x.shape().c), count, shared_.ys.plane(point).transpose(),
           shared_.xs.plane(point), filter_.plane(point), first > 0},
          kPanelColumns);
    });
  }

  void transform_filter_gradient() const {
    parallel_for(y.shape().c, kGrain, [&](std::int64_t output) {
      transform<PointsToFilter>(filter_.row(output),
                                Square::in(w, {w.box().n.begin + static_cast<int>(output), 0, 0}),
                                x.shape().c, accumulates);
    });
  }

  Box grid_;
  std::int64_t patches_;
  std::int64_t batch_;
  Planes filter_;
  PatchBatch shared_;
};

}  // namespace

Bytes winograd_scratch(const ConvolutionCall& call, Bytes allowance) {
  // A batch should stay in the cache, yet be long enough to pay for each pass over the filter.
  constexpr Bytes kCacheBytes = 4 * kMiB;
  constexpr std::int64_t kAmplePatches = 192;
  const Bytes wanted = std::max(kCacheBytes, batch_bytes(call, kAmplePatches));
  const std::int64_t batch = batch_size(call, std::min(allowance, wanted));
  return batch == 0 ? 0 : filter_bytes(call) + batch_bytes(call, batch);
}

std::optional<Effort> winograd_effort(const ConvolutionCall& call, Bytes scratch) {
  const std::int64_t batch = batch_size_in_scratch(call, scratch);
  if (batch == 0) return {};
  const auto patches = static_cast<double>(patch_grid(call).shape().pixels());
  const double batches = std::ceil(patches / static_cast<double>(batch));
  const auto [sources, results] = sources_and_results(call);
  // The points are written and read in whole panels, in a core's own cache or in the shared one.
  constexpr double kOwnCacheCost = 0.5;
  constexpr double kSharedCacheCost = 1.5;
  constexpr int kChannelsPerPatch = 32;  // What starting on a patch costs.
  const bool has_own_batches = call.pass != Pass::weight_gradient && has_small_filter(call);
  const double point_bytes =
      (has_own_batches ? kOwnCacheCost : kSharedCacheCost) * sizeof(float) * kPlanes * patches *
      static_cast<double>(in_whole_panels(sources) + in_whole_panels(results) + kChannelsPerPatch);
  const double filter_passes = has_small_filter(call) ? 2 : 2 + batches / 2;
  return Effort{2 * batches,
                2 * kPlanes * patches * sources * static_cast<double>(in_whole_panels(results)),
                point_bytes + filter_passes * static_cast<double>(filter_bytes(call))};
}

bool try_winograd(const ConvolutionCall& call, Scratch scratch) {
  const std::int64_t batch = batch_size_in_scratch(call, scratch.size());
  if (batch > 0) Winograd(call, reinterpret_cast<float*>(scratch.data()), batch).run();
  return batch > 0;
}

}  // namespace ooc::kernels::cpu
