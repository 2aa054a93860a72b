// Feeds a NumPy array from where it lies, whatever its strides and its type.
#pragma once

#include <nanobind/ndarray.h>

#include <vector>

#include "ooc/session.h"

namespace ooc::python {

using AnyArray = nanobind::ndarray<nanobind::ro, nanobind::device::cpu>;

template <class T>
void read_strided(const AnyArray& array, std::int64_t first, std::span<float> values) {
  const std::size_t last = array.ndim() - 1;
  while (!values.empty()) {
    const T* run = static_cast<const T*>(array.data());
    std::int64_t rest = first;
    for (std::size_t axis = array.ndim(); axis-- > 0; rest /= array.shape_ptr()[axis])
      run += rest % array.shape_ptr()[axis] * array.stride(axis);
    const std::int64_t count =
        std::min(std::ssize(values), array.shape_ptr()[last] - first % array.shape_ptr()[last]);
    const std::int64_t stride = array.stride(last);
    for (std::int64_t index = 0; index < count; ++index)
      values[index] = static_cast<float>(run[index * stride]);
    values = values.subspan(count);
    first += count;
  }
}

/// The array must outlive the result, and have one of the types that `as_readable` in _arrays.py
/// gives.
template <class T = float, class... Others>
BatchReader reader_by_type(const AnyArray& array) {
  if (array.dtype() == nanobind::dtype<T>()) {
    return {static_cast<std::int64_t>(array.size()),
            [&array](std::int64_t first, std::span<float> values) {
              read_strided<T>(array, first, values);
            }};
  }
  if constexpr (sizeof...(Others) > 0) return reader_by_type<Others...>(array);
  throw InternalError("a batch has a type that cannot be fed");
}

inline BatchReader array_reader(const AnyArray& array) {
  return reader_by_type<float, double, std::uint8_t, std::int8_t, std::uint16_t, std::int16_t,
                        std::int32_t, std::int64_t>(array);
}

}  // namespace ooc::python
