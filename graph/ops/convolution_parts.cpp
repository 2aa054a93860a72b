// A convolution of volumes, as convolutions of batches of planes.
#include <utility>
#include <vector>

#include "graph/ops/arithmetic.h"
#include "graph/ops/convolution.h"
#include "graph/parts.h"

namespace ooc {
namespace {

/// Some planes of one sample, as a batch of images.
Place as_images(const Place& volume, int sample, Range planes) {
  Box box = volume.box;
  box.n = {sample, sample + 1};
  box.d = planes;
  Place images = volume.part(box);
  images.box.n = {0, planes.size()};
  images.box.d = {0, 1};
  images.location.strides.n = images.location.strides.d;
  return images;
}

class PlaneByPlane {
 public:
  PlaneByPlane(const Convolution& op, Parts& parts)
      : op_(op),
        window_(op.geometry.planes.value()),
        parts_(parts),
        result_(parts.operand(kResult)),
        is_written_(static_cast<std::size_t>(result_.box.n.size()) * result_.box.d.size(),
                    parts.is_filled(kResult)) {}

  void run() {
    for (int tap = 0; tap < window_.size; ++tap) run_tap(tap);
    if (op_.w() == kResult) return;
    for (int sample = result_.box.n.begin; sample < result_.box.n.end; ++sample)
      clear_unwritten(sample, result_.box.d);
  }

 private:
  static constexpr std::size_t kResult = 2;

  void run_tap(int tap) {
    const Place& x = parts_.operand(op_.x());
    const Place& y = parts_.operand(op_.y());
    const Place& w = parts_.operand(op_.w());
    Box of_tap = w.box;
    of_tap.d = {tap, tap + 1};
    const Place filter = w.part(of_tap).shifted({.d = -tap});
    const Range met = window_.y_with_tap_in(x.box.d, tap).within(y.box.d);
    const bool writes_filter = op_.w() == kResult;
    bool adds = writes_filter && parts_.is_filled(kResult);
    if (met.size() == 0) {
      if (writes_filter && !adds) parts_.fill_with_zeros(filter);
      return;
    }

    std::array<Place, 3> places;
    places[op_.w()] = as_block(op_.w(), filter, !writes_filter || adds);
    const int together = window_.stride == 1 ? met.size() : 1;
    for (int sample = y.box.n.begin; sample < y.box.n.end; ++sample) {
      for (int first = met.begin; first < met.end; first += together) {
        std::array<Range, 3> planes;
        planes[op_.y()] = Range{0, together}.shifted(first);
        planes[op_.x()] = Range{0, together}.shifted(window_.x_at(first, tap));
        if (!writes_filter) adds = begin_writing(sample, planes[kResult]);
        for (const std::size_t index : {op_.x(), op_.y()}) {
          places[index] = as_block(index, as_images(parts_.operand(index), sample, planes[index]),
                                   index != kResult || adds);
        }
        parts_.launch(*op_.on_planes, places, 1, std::exchange(adds, true));
        if (!writes_filter) put_back(places[kResult], as_images(result_, sample, planes[kResult]));
      }
    }
    if (writes_filter) put_back(places[kResult], filter);
  }

  /// The place itself if a library can take it, or else room in the scratch.
  Place as_block(std::size_t operand, const Place& place, bool needs_values) {
    if (place.is_aligned_block(parts_.dense_layout())) return place;
    std::optional<Place>& room = rooms_[operand];
    if (!room || room->box.bytes() < place.box.bytes()) {
      const Shape all = parts_.operand(operand).box.shape();
      room = parts_.take_scratch(operand == op_.w() || window_.stride > 1 ? place.box.shape()
                                                                          : all.with(Axis::n, 1));
    }
    const Place block = room->holding(place.box, parts_.dense_layout());
    if (needs_values) copy(place, block);
    return block;
  }

  void put_back(const Place& block, const Place& place) {
    if (!place.is_aligned_block(parts_.dense_layout())) copy(block, place);
  }

  void copy(const Place& from, const Place& to) {
    static const Copy op;
    parts_.overwrite(op, {from, to});
  }

  [[nodiscard]] auto flag_of(int sample, int plane) {
    const Box& box = result_.box;
    return is_written_.begin() + std::int64_t{sample - box.n.begin} * box.d.size() + plane -
           box.d.begin;
  }

  /// Returns whether the launch must add to these planes.
  bool begin_writing(int sample, Range planes) {
    const auto first = flag_of(sample, planes.begin);
    const bool adds = std::count(first, first + planes.size(), true) > 0;
    if (adds) clear_unwritten(sample, planes);
    std::fill_n(first, planes.size(), true);
    return adds;
  }

  void clear_unwritten(int sample, Range planes) {
    for (int plane = planes.begin; plane < planes.end; ++plane) {
      if (!*flag_of(sample, plane))
        parts_.fill_with_zeros(as_images(result_, sample, {plane, plane + 1}));
    }
  }

  const Convolution& op_;
  Window window_;
  Parts& parts_;
  const Place& result_;
  std::vector<bool> is_written_;  // By sample and plane, unless the result is the filter.
  std::array<std::optional<Place>, 3> rooms_;
};

}  // namespace

void Convolution::run_parts(Parts& parts) const { PlaneByPlane(*this, parts).run(); }

}  // namespace ooc
