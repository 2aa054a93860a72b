#pragma once

#include "graph/ops/arithmetic.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels {

struct Constant {
  float value;

  OOC_HOST_DEVICE void operator()(float& y) const { y = value; }
};

struct Plus {
  OOC_HOST_DEVICE void operator()(float a, float b, float& y) const { y = a + b; }
};

struct Times {
  OOC_HOST_DEVICE void operator()(float a, float b, float& y) const { y = a * b; }
};

struct Quotient {
  OOC_HOST_DEVICE void operator()(float a, float b, float& y) const { y = a / b; }
};

struct Comparing {
  float if_less, if_equal;

  OOC_HOST_DEVICE void operator()(float a, float b, float& y) const {
    const float unless_equal = a < b ? if_less : 0;
    y = a == b ? if_equal : unless_equal;
  }
};

struct Choose {
  OOC_HOST_DEVICE void operator()(float condition, float a, float b, float& y) const {
    y = condition == 0 ? b : a;
  }
};

struct Larger {
  OOC_HOST_DEVICE void operator()(float a, float b, float& y) const { y = larger(a, b); }
};

struct ShareOfLarger {
  OOC_HOST_DEVICE void operator()(float a, float b, float& y) const {
    const float unless_equal = a < b ? 0 : 1;
    y = a == b ? 0.5F : unless_equal;
  }
};

struct Convert : Identity {};

/// Between views of the same sizes. Unless they have the same type, one of them is f32.
template <class Launcher>
void copy_or_convert(Launcher& launcher, const View& from, const View& to) {
  const auto map = [&]<class From, class To>(From /*zero*/, To /*zero*/) {
    launcher.map(axes_of(to.shape()), Convert{}, Operand<From, Use::read>(from),
                 Operand<To, Use::write>(to));
  };
  const ElementType type = from.box().type;
  if (type == to.box().type) {
    if (element_bytes(type) == 4) return launcher.copy(from, to);
    return element_bytes(type) == 2 ? map(std::uint16_t{}, std::uint16_t{})
                                    : map(std::uint8_t{}, std::uint8_t{});
  }
  with_element_type(type == ElementType::f32 ? to.box().type : type, [&]<class T>(T other) {
    if constexpr (!std::is_same_v<T, float>)
      type == ElementType::f32 ? map(0.0F, other) : map(other, 0.0F);
  });
}

struct RepeatChannels {
  View x, y;
  int repeats;

  OOC_HOST_DEVICE void operator()(Pixel p, Range channels) const {
    each(channels, [&](int c) { put(y, p, c, get(x, p, c / repeats)); });
  }
};

template <class Launcher>
void run(Launcher& launcher, const Fill& op, const Call& call) {
  map_to(launcher, call, Constant{op.value});
}

template <class Launcher>
void run(Launcher& launcher, const Copy& /*op*/, const Call& call) {
  copy_or_convert(launcher, call.operands[0], call.output());
}

template <class Launcher>
void run(Launcher& launcher, const Add& /*op*/, const Call& call) {
  map_to(launcher, call, Plus{}, Read(call.operands[0]), Read(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const Multiply& /*op*/, const Call& call) {
  map_to(launcher, call, Times{}, Read(call.operands[0]), Read(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const Divide& /*op*/, const Call& call) {
  map_to(launcher, call, Quotient{}, Read(call.operands[0]), Read(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const Compare& op, const Call& call) {
  const Comparing functor{op.relation == Compare::Relation::equal ? 0 : 1.0F,
                          op.relation == Compare::Relation::less ? 0 : 1.0F};
  map_to(launcher, call, functor, Read(call.operands[0]), Read(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const Select& /*op*/, const Call& call) {
  const auto& views = call.operands;
  map_to(launcher, call, Choose{}, Read(views[0]), Read(views[1]), Read(views[2]));
}

template <class Launcher>
void run(Launcher& launcher, const Maximum& /*op*/, const Call& call) {
  map_to(launcher, call, Larger{}, Read(call.operands[0]), Read(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const ShareOfMaximum& /*op*/, const Call& call) {
  map_to(launcher, call, ShareOfLarger{}, Read(call.operands[0]), Read(call.operands[1]));
}

template <class Launcher>
void run(Launcher& launcher, const Broadcast& op, const Call& call) {
  const View& x = call.operands[0];
  if (op.repeats == 1 || x.shape().c == 1) return launcher.copy(x, call.output());
  launcher.for_each(call.output(), RepeatChannels{x, call.output(), op.repeats});
}

using ArithmeticKernels =
    OpList<Fill, Copy, Add, Multiply, Divide, Compare, Select, Maximum, ShareOfMaximum, Broadcast>;

}  // namespace ooc::kernels
