// The image is covered by *patches* of 4x4 outputs. A batch of patches is transformed to 36 points,
// multiplied by the transformed filter in 36 independent products, and transformed back. The
// scratch does not grow with the number of threads: they share a batch, or divide its room.
//
// In a volume, a batch moves through the planes. The points of the last three stay in a ring of
// *slots*, so each plane is transformed once, and the three taps add up before the way back.
#include <algorithm>
#include <atomic>
#include <utility>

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
constexpr std::int64_t kFewestPatches = 8;  // That the scratch must have room for.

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
  [[nodiscard]] Matrix plane(std::int64_t index, std::int64_t row = 0, int column = 0) const {
    return {data + index * stride + row * pitch + column, pitch};
  }
  [[nodiscard]] Square row(std::int64_t index, int column = 0) const {
    return Square::whole(data + index * pitch + column, kPoints, stride);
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

/// The columns of one slot.
int slot_width(const ConvolutionCall& call) {
  if (call.pass != Pass::weight_gradient) return sources_and_results(call).first;
  return static_cast<int>(call.planes.size == 1 ? call.x.shape().c
                                                : in_whole_panels(call.x.shape().c));
}

int ring_width(const ConvolutionCall& call) { return call.planes.size * slot_width(call); }

/// The gradient is outputs by the ring's columns. The filter is panel after panel, each those
/// columns by 16 results.
Planes filter_planes(const ConvolutionCall& call) {
  if (call.pass == Pass::weight_gradient) return {call.y.shape().c, ring_width(call)};
  const int panels = ceil_div(sources_and_results(call).second, kPanelColumns);
  return {std::int64_t{ring_width(call)} * panels, kPanelColumns};
}

/// The operand whose planes pass through the ring, and the one that the patches cover.
const View& ringed(const ConvolutionCall& call) {
  return call.pass == Pass::input_gradient ? call.y : call.x;
}
const View& covered(const ConvolutionCall& call) {
  return call.pass == Pass::input_gradient ? call.x : call.y;
}

/// Patches by channels.
struct PatchBatch {
  PatchBatch(const ConvolutionCall& call, std::int64_t patches)
      : ring(patches, ring_width(call)), other(patches, covered(call).shape().c) {}

  [[nodiscard]] std::int64_t elements() const { return ring.elements() + other.elements(); }
  [[nodiscard]] PatchBatch at(float* data) const {
    PatchBatch placed = *this;
    placed.ring.data = data;
    placed.other.data = data + ring.elements();
    return placed;
  }

  Planes ring, other;
};

/// Patches are numbered like the pixels of this box.
Box patch_grid(const ConvolutionCall& call) {
  const Box& box = covered(call).box();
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
  const auto dense_3 = [](const Window& window) {
    return window.size == kTaps && window.stride == 1 && window.dilation == 1;
  };
  if (!dense_3(call.rows) || !dense_3(call.columns) || call.groups() > 1 ||
      std::min(call.x.shape().c, call.y.shape().c) < kVectorLanes) {
    return 0;
  }
  // A larger filter is better multiplied with the patches of many planes at once.
  constexpr Bytes kLargestForVolumes = 4 * kMiB;
  if (!call.planes.is_identity() &&
      (!dense_3(call.planes) || filter_bytes(call) > kLargestForVolumes))
    return 0;
  const std::int64_t patches = patch_grid(call).shape().pixels();
  const PatchBatch one(call, 1);
  const Bytes patch_bytes = sizeof(float) * kPlanes * (one.ring.pitch + one.other.pitch);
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
    if (pass == Pass::weight_gradient && starts_as_zeros())
      std::fill_n(filter_.data, filter_.elements(), 0.0F);
    if (pass != Pass::weight_gradient) {
      for (int tap = 0; tap < planes.size; ++tap) transform_filter(tap);
      if (has_small_filter(*this) && try_batches_of_each_thread()) return;
    }
    const auto together = [](std::int64_t count, std::int64_t grain, const auto& body) {
      parallel_for(count, grain, body);
    };
    for (std::int64_t first = 0; first < patches_; first += batch_) {
      const std::int64_t count = std::min(batch_, patches_ - first);
      if (pass == Pass::weight_gradient) {
        add_filter_gradient(first, count, together);
      } else {
        correlate(shared_, first, count, together);
      }
    }
    if (pass == Pass::weight_gradient) transform_filter_gradient();
  }

 private:
  static constexpr std::int64_t kGrain = 4;

  [[nodiscard]] Pixel corner(std::int64_t patch) const {
    const Pixel position = pixel_at(grid_, patch);
    const Box& box = covered(*this).box();
    return {position.n, box.h.begin + kOutputs * position.h, box.w.begin + kOutputs * position.w};
  }

  /// The input gradient is a correlation too, with the filter reversed along each axis.
  [[nodiscard]] int source_shift(const Window& window) const {
    return pass == Pass::input_gradient ? window.padding - (window.size - 1) : -window.padding;
  }

  /// For each covered plane, fills the ring and then calls body(plane, each_run). each_run(visit)
  /// calls visit(first column in the ring, in the filter, columns) on each run of slots.
  template <class ForEach, class Body>
  void move_through_planes(const Planes& ring, std::int64_t first, std::int64_t count,
                           const ForEach& for_each, const Body& body) const {
    const View& in = ringed(*this);
    const Range all = covered(*this).box().d;
    const int width = slot_width(*this);
    int next = in.box().d.begin;
    for (int plane = all.begin; plane < all.end; ++plane) {
      const int start = plane + source_shift(planes);
      const Range met = Range{start, start + planes.size}.within(in.box().d);
      for (next = std::max(next, met.begin); next < met.end; ++next) {
        for_each(count, kGrain, [&](std::int64_t patch) {
          const Pixel at = corner(first + patch);
          const Pixel source{at.n, at.h + source_shift(rows), at.w + source_shift(columns)};
          transform<InputToPoints>(Square::in(in, source, next),
                                   ring.row(patch, next % planes.size * width), in.shape().c);
        });
      }
      body(plane, [&](const auto& visit) {
        for (int source = met.begin; source < met.end;) {
          const int slot = source % planes.size;
          const int slots = std::min(met.end - source, planes.size - slot);
          visit(slot * width, (source - start) * width, slots * width);
          source += slots;
        }
      });
    }
  }

  /// By source, tap and result, for 16 sources and 16 results.
  using FilterBlock =
      std::array<std::array<std::array<float, kPanelColumns>, kTaps * kTaps>, kPanelColumns>;

  [[nodiscard]] FilterBlock filter_block(int plane, Range sources, Range results) const {
    const bool forward = pass == Pass::forward;
    const Range outputs = forward ? results : sources;
    const Range inputs = forward ? sources : results;
    FilterBlock block{};
    for (int output = 0; output < outputs.size(); ++output) {
      for (int tap = 0; tap < taps(); ++tap) {
        const float* weights =
            w.data() +
            (((outputs.begin + std::int64_t{output}) * planes.size + plane) * taps() + tap) *
                w.shape().c +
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

  void transform_filter(int plane) const {
    const std::pair<int, int> channels = sources_and_results(*this);
    const int source_blocks = ceil_div(channels.first, kPanelColumns);
    const int panels = ceil_div(channels.second, kPanelColumns);
    const int first_row =
        (pass == Pass::forward ? plane : planes.size - 1 - plane) * channels.first;
    parallel_for(std::int64_t{panels} * source_blocks, 1, [&](std::int64_t job) {
      const auto nth = [](std::int64_t index, int size) {
        return Range{0, kPanelColumns}
            .shifted(static_cast<int>(index) * kPanelColumns)
            .within({0, size});
      };
      const std::int64_t panel = job / source_blocks;
      const Range sources = nth(job % source_blocks, channels.first);
      FilterBlock block = filter_block(plane, sources, nth(panel, channels.second));
      for (int source = 0; source < sources.size(); ++source) {
        transform<FilterToPoints>(
            Square::whole(block[source].front().data(), kTaps, kPanelColumns),
            filter_.row(panel * ring_width(*this) + first_row + sources.begin + source),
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
      const PatchBatch batch = own.at(shared_.ring.data + thread * own.elements());
      for (std::int64_t first = 0; (first = next.fetch_add(kOwnPatches)) < patches_;) {
        correlate(batch, first, std::min(kOwnPatches, patches_ - first), alone);
      }
    });
    return true;
  }

  template <class ForEach>
  void correlate(const PatchBatch& batch, std::int64_t first, std::int64_t count,
                 const ForEach& for_each) const {
    const View& out = covered(*this);
    const std::int64_t results = in_whole_panels(out.shape().c);
    move_through_planes(batch.ring, first, count, for_each, [&](int plane, const auto& each_run) {
      for_each(kPlanes, 1, [&](std::int64_t point) {
        bool adds = false;
        each_run([&](int in_ring, int in_filter, int depth) {
          multiply_panels({count, results, depth, batch.ring.plane(point, 0, in_ring),
                           filter_.plane(point, in_filter), batch.other.plane(point),
                           std::exchange(adds, true)},
                          std::int64_t{ring_width(*this)} * kPanelColumns);
        });
        if (!adds) std::fill_n(batch.other.plane(point).data, count * batch.other.pitch, 0.0F);
      });
      for_each(count, kGrain, [&](std::int64_t patch) {
        transform<PointsToOutput>(batch.other.row(patch),
                                  Square::in(out, corner(first + patch), plane), out.shape().c,
                                  accumulates);
      });
    });
  }

  template <class ForEach>
  void add_filter_gradient(std::int64_t first, std::int64_t count, const ForEach& for_each) const {
    move_through_planes(shared_.ring, first, count, for_each, [&](int plane, const auto& each_run) {
      for_each(count, kGrain, [&](std::int64_t patch) {
        transform<OutputToPoints>(Square::in(y, corner(first + patch), plane),
                                  shared_.other.row(patch), y.shape().c);
      });
      for_each(kPlanes, 1, [&](std::int64_t point) {
        each_run([&](int in_ring, int in_filter, int width) {
          multiply_panels(
              {y.shape().c, in_whole_panels(width), count, shared_.other.plane(point).transpose(),
               shared_.ring.plane(point, 0, in_ring), filter_.plane(point, 0, in_filter),
               first > 0 || starts_as_zeros()},
              kPanelColumns);
        });
      });
    });
  }

  /// In a volume, no one product covers all of the filter's gradient.
  [[nodiscard]] bool starts_as_zeros() const { return planes.size > 1 || y.shape().d > 1; }

  void transform_filter_gradient() const {
    parallel_for(y.shape().c, kGrain, [&](std::int64_t output) {
      const Pixel start{w.box().n.begin + static_cast<int>(output), 0, 0};
      for (int plane = 0; plane < planes.size; ++plane) {
        transform<PointsToFilter>(filter_.row(output, plane * slot_width(*this)),
                                  Square::in(w, start, plane), x.shape().c, accumulates);
      }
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
  return batch == 0 ? 0 : filter_bytes(call) + batch_bytes(call, std::max(batch, kFewestPatches));
}

std::optional<Effort> winograd_effort(const ConvolutionCall& call, Bytes scratch) {
  const std::int64_t batch = batch_size_in_scratch(call, scratch);
  if (batch == 0) return {};
  const auto patches =
      static_cast<double>(patch_grid(call).shape().pixels() * covered(call).shape().d);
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
                2 * kPlanes * patches * call.planes.size * sources *
                    static_cast<double>(in_whole_panels(results)),
                point_bytes + filter_passes * static_cast<double>(filter_bytes(call))};
}

bool try_winograd(const ConvolutionCall& call, Scratch scratch) {
  const std::int64_t batch = batch_size_in_scratch(call, scratch.size());
  if (batch > 0) Winograd(call, reinterpret_cast<float*>(scratch.data()), batch).run();
  return batch > 0;
}

}  // namespace ooc::kernels::cpu
