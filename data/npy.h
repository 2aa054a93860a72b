// NumPy's .npy format: a short header in Python's notation, then the raw elements.
#pragma once

#include <filesystem>

#include "model/model.h"

namespace ooc {

struct NpyHeader {
  char kind = 'f';  ///< Or 'i' for signed integers, or 'u' for unsigned ones and booleans.
  int element_bytes = 4;
  bool is_big_endian = false;
  bool is_reversed = false;  ///< In Fortran's order, where the first axis changes fastest.
  Dims dims;
  Bytes data_offset = 0;
  Bytes data_bytes = 0;
};

/// Also checks that the file holds all the elements. Throws InputError.
NpyHeader read_npy_header(const std::filesystem::path& path);

}  // namespace ooc
