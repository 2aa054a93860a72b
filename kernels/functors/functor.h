// What every functor builds on. A functor is an operator's arithmetic. It captures by value, names
// no backend, and touches memory only through the functions here.
#pragma once

#include <cfloat>
#include <cmath>

#include "kernels/operands.h"

#ifdef __CUDACC__
#define OOC_HOST_DEVICE __host__ __device__
#define OOC_UNROLL _Pragma("unroll")
#define OOC_KEEP_LOOP _Pragma("unroll 1")
#define OOC_FOR_GPU
#else
#define OOC_HOST_DEVICE
#define OOC_UNROLL
#define OOC_KEEP_LOOP
#endif

// The stand-in defines it, to check each access and find where the card's bytes are kept.
#ifndef OOC_ACCESS
#define OOC_ACCESS(pointer, writes) (pointer)
#endif

namespace ooc::kernels {

/// Each header of functors ends with such a list of the operators that it has a `run` for.
template <class... Ops>
struct OpList {
  static constexpr std::array kNames{Ops::kName...};

  template <class... Others>
  constexpr OpList<Ops..., Others...> operator+(OpList<Others...> /*others*/) const {
    return {};
  }
};

template <class T>
OOC_HOST_DEVICE inline T load(const T* address) {
  return *OOC_ACCESS(address, false);
}

template <class T>
OOC_HOST_DEVICE inline void store(T* address, T value) {
  *OOC_ACCESS(address, true) = value;
}

/// A GPU multiplies 64 bits slowly, so its views are under 2^31 elements. A CPU's are channels
/// last, which lets its loops vectorise.
OOC_HOST_DEVICE inline float* address_of(const View& view, Pixel pixel, int channel) {
#ifdef OOC_FOR_GPU
  return view.data() + view.short_offset(pixel, channel);
#else
  return view.at(pixel) + channel;
#endif
}

OOC_HOST_DEVICE inline float get(const View& view, Pixel pixel = {}, int channel = 0) {
  return load(address_of(view, pixel, channel));
}

OOC_HOST_DEVICE inline int get_label(const View& labels, Pixel pixel) {
  return load(reinterpret_cast<const std::int32_t*>(address_of(labels, pixel, 0)));
}

OOC_HOST_DEVICE inline void put(const View& view, Pixel pixel, int channel, float value) {
  store(address_of(view, pixel, channel), value);
}

/// Calls `body` for each index. The calls must be independent, though they may work in place.
template <class Body>
OOC_HOST_DEVICE inline void each(Range indices, const Body& body) {
#if defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
#pragma GCC ivdep
#endif
  for (int index = indices.begin; index < indices.end; ++index) body(index);
}

/// Maps the operands to the call's output, which the functor takes last.
template <class Launcher, class Functor, class... Operands>
void map_to(Launcher& launcher, const Call& call, const Functor& functor,
            const Operands&... operands) {
  launcher.map(axes_of(call.output().shape()), functor, operands..., Write(call.output()));
}

/// For a pointwise kernel that finds its operands by `Pixel`: calls `body` with the part of the
/// call that lies in each plane of its output.
template <class Body>
void for_each_plane(const Call& call, const Body& body) {
  const Box& all = call.output().box();
  for_each_position({{0, 1}, {0, 1}, {0, 1}, {0, 1}, all.d, all.v}, [&](const Point& plane) {
    Call part = call;
    for (View& view : std::span(part.operands).first(call.operand_count)) {
      Box box = view.box();
      for (const int axis : {Axis::v, Axis::d}) {
        if (box[axis].size() > 1) box[axis] = {plane[axis], plane[axis] + 1};
      }
      view = view.part(box);
    }
    body(part);
  });
}

/// For a kernel on images: calls `body` with each sample of a call on volumes, as a batch of images
/// whose rows run along `rows_axis`. The other of the two axes d and h is that batch.
template <class Body>
void for_each_image_batch(const Call& call, int rows_axis, const Body& body) {
  const Box& all = call.output().box();
  if (rows_axis == Axis::h && all.d.size() == 1) return body(call);
  const int batch_axis = rows_axis == Axis::h ? Axis::d : Axis::h;
  for (int sample = all.n.begin; sample < all.n.end; ++sample) {
    Call part = call;
    for (View& view : std::span(part.operands).first(call.operand_count)) {
      Box box = view.box();
      if (box.n.size() > 1) box.n = {sample, sample + 1};
      const Strides strides = view.strides();
      view = {view.part(box).data(),
              {box[batch_axis], box[rows_axis], box.w, box.c},
              {strides[batch_axis], strides[rows_axis], strides.w, strides.c}};
    }
    body(part);
  }
}

struct Identity {
  template <class From, class To>
  OOC_HOST_DEVICE void operator()(From x, To& y) const {
    y = static_cast<To>(x);
  }
};

/// NaN if either is.
OOC_HOST_DEVICE inline float larger(float a, float b) { return a > b || std::isnan(a) ? a : b; }

/// False for NaN too.
OOC_HOST_DEVICE inline bool is_finite(float value) { return std::fabs(value) <= FLT_MAX; }

}  // namespace ooc::kernels
