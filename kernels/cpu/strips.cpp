#include "kernels/cpu/strips.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/parallel.h"
#include "kernels/functors/totals.h"

namespace ooc::kernels::cpu {
namespace {

constexpr int kStripLength = 512;
/// A row of fewer columns is too short to be a strip by itself.
constexpr int kShortRow = 32;
constexpr std::int64_t kElementsPerJob = 16384;

/// A strip is a block of up to `rows_per_strip` rows by `width` columns. Either it has one row, or
/// it has all columns.
struct Cutting {
  explicit Cutting(const Nest& nest, std::size_t operands)
      : nest(nest), operands(operands), outer(nest.rows), inner(outer.take_inner()) {
    const std::int64_t columns = nest.columns.size;
    chunks = ceil_div<std::int64_t>(columns, kStripLength);
    width = static_cast<int>(std::min<std::int64_t>(columns, kStripLength));
    bool rows_join = true;
    for (std::size_t i = 0; i < operands; ++i) {
      rows_join = rows_join && (inner.strides[i] == 0 || lies_in_place(i, 2, width));
    }
    if (rows_join || columns < kShortRow) {
      rows_per_strip = static_cast<int>(std::min<std::int64_t>(kStripLength / width, inner.size));
    }
    groups = ceil_div<std::int64_t>(inner.size, rows_per_strip);
  }

  [[nodiscard]] bool lies_in_place(std::size_t operand, int rows, int columns) const {
    return nest.arrays[operand].is_touched() &&
           (columns == 1 || nest.columns.strides[operand] == 1) &&
           (rows == 1 || inner.strides[operand] == columns);
  }
  /// Strips down one chunk of columns, in one plane.
  [[nodiscard]] std::int64_t lines() const { return outer.size() * groups; }
  [[nodiscard]] int length() const { return rows_per_strip * width; }

  const Nest& nest;
  std::size_t operands;
  Loops outer;
  Loop inner;
  int width = 1;
  int rows_per_strip = 1;
  std::int64_t chunks = 1;
  std::int64_t groups = 1;  ///< Of rows, along `inner`.
};

/// Where a strip's elements are in one array.
struct StripPlace {
  std::int64_t offset = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  int rows = 0;
  int columns = 0;

  /// Calls visit(place in the strip, offset in the array), along the longer side first.
  template <class Visit>
  void each_element(const Visit& visit) const {
    const auto at = [&](int row, int column, std::int64_t step) {
      visit(row * columns + column, offset + row * row_stride + column * step);
    };
    if (columns < 8) {
      for (int column = 0; column < columns; ++column) {
        for (int row = 0; row < rows; ++row) at(row, column, column_stride);
      }
      return;
    }
    for (int row = 0; row < rows; ++row) {
      if (column_stride == 1) {
        each({0, columns}, [&](int column) { at(row, column, 1); });
      } else {
        for (int column = 0; column < columns; ++column) at(row, column, column_stride);
      }
    }
  }
};

template <std::size_t kBytes>
void exchange_elements(const StripPlace block, std::byte* array, std::byte* buffer, bool writes) {
  vectorized([&] {
    if (!writes && block.column_stride == 0 && block.columns >= 8) {  // As for a row's statistic.
      for (int row = 0; row < block.rows; ++row) {
        std::array<std::byte, kBytes> value;
        std::memcpy(&value, array + (block.offset + row * block.row_stride) * kBytes, kBytes);
        std::byte* const first = buffer + kBytes * row * block.columns;
        each({0, block.columns},
             [=](int place) { std::memcpy(first + place * kBytes, &value, kBytes); });
      }
    } else if (writes) {
      block.each_element([=](int place, std::int64_t offset) {
        std::memcpy(array + offset * kBytes, buffer + place * kBytes, kBytes);
      });
    } else {
      block.each_element([=](int place, std::int64_t offset) {
        std::memcpy(buffer + place * kBytes, array + offset * kBytes, kBytes);
      });
    }
  });
}

/// Stands in for the part of an array that is not side by side.
class Buffer {
 public:
  void* fill(const Array& array, const StripPlace& block) {
    const bool holds_it = block.offset == held_.offset && block.rows <= held_.rows &&
                          block.columns == held_.columns && array.use != Use::update;
    if (holds_it || array.use == Use::write) return bytes_.data();
    held_ = block;
    auto* const data = static_cast<std::byte*>(array.data);
    if (array.use == Use::index) {
      auto* const numbers = reinterpret_cast<int*>(bytes_.data());
      block.each_element([&](int place, std::int64_t offset) {
        numbers[place] = array.first + static_cast<int>(offset);
      });
    } else if (array.use == Use::address) {
      auto* const addresses = reinterpret_cast<std::byte**>(bytes_.data());
      block.each_element([&](int place, std::int64_t offset) {
        addresses[place] = data + offset * array.element_bytes;
      });
    } else {
      exchange(array, block, false);
    }
    return bytes_.data();
  }

  void write_back(const Array& array, const StripPlace& block) { exchange(array, block, true); }

 private:
  void exchange(const Array& array, const StripPlace& block, bool writes) {
    static constexpr std::array kBySize{exchange_elements<1>, exchange_elements<2>,
                                        exchange_elements<4>, exchange_elements<8>};
    kBySize.at(std::countr_zero(static_cast<unsigned>(array.element_bytes)))(
        block, static_cast<std::byte*>(array.data), bytes_.data(), writes);
  }

  alignas(64) std::array<std::byte, kStripLength * sizeof(void*)> bytes_;
  StripPlace held_;
};

/// Presents strips to a body. For one thread.
class Walker {
 public:
  explicit Walker(const Cutting& cutting) : cutting_(cutting) {}

  /// Visits the strips [begin, end) of a plane, counted across `chunks` and then down.
  template <class Body>
  void walk(const Offsets& plane, Range chunks, std::int64_t begin, std::int64_t end,
            const Body& body) {
    int chunk = chunks.begin + static_cast<int>(begin % chunks.size());
    std::int64_t group = begin / chunks.size() % cutting_.groups;
    std::int64_t outer = begin / chunks.size() / cutting_.groups;
    while (begin < end) {
      Offsets first = cutting_.outer.offsets_at(outer++);
      for (std::size_t i = 0; i < cutting_.operands; ++i) first[i] += plane[i];
      for (; begin < end && group < cutting_.groups; ++begin) {
        visit(first, group * cutting_.rows_per_strip, std::int64_t{chunk} * cutting_.width, body);
        if (++chunk < chunks.end) continue;
        chunk = chunks.begin;
        ++group;
      }
      group = 0;
    }
  }

 private:
  template <class Body>
  void visit(const Offsets& first, std::int64_t row, std::int64_t column, const Body& body) {
    const Nest& nest = cutting_.nest;
    const auto rows = static_cast<int>(
        std::min<std::int64_t>(cutting_.rows_per_strip, cutting_.inner.size - row));
    const auto columns =
        static_cast<int>(std::min<std::int64_t>(cutting_.width, nest.columns.size - column));
    const auto block_of = [&](std::size_t i) {
      const std::int64_t down = cutting_.inner.strides[i];
      const std::int64_t across = nest.columns.strides[i];
      return StripPlace{first[i] + row * down + column * across, down, across, rows, columns};
    };
    std::array<void*, kMostArrays> starts;
    unsigned to_write_back = 0;
    for (std::size_t i = 0; i < cutting_.operands; ++i) {
      const Array& array = nest.arrays[i];
      if (cutting_.lies_in_place(i, rows, columns)) {
        starts[i] = static_cast<std::byte*>(array.data) + block_of(i).offset * array.element_bytes;
      } else {
        starts[i] = buffers_[i].fill(array, block_of(i));
        to_write_back |= static_cast<unsigned>(array.is_written()) << i;
      }
    }
    body(starts.data(), rows * columns);
    for (; to_write_back != 0; to_write_back &= to_write_back - 1) {
      const int i = std::countr_zero(to_write_back);
      buffers_[i].write_back(nest.arrays[i], block_of(i));
    }
  }

  const Cutting& cutting_;
  std::array<Buffer, kMostArrays> buffers_;
};

/// Each job has totals of its own for every element of a strip, and folds them at its end.
template <class Total>
class Reduction {
 public:
  Reduction(const Nest& nest, const Results& results, int totals)
      : nest_(nest),
        results_(results),
        totals_(totals),
        result_(nest.array_count - 1),
        cutting_(nest, result_),
        keeps_columns_(nest.columns.strides[result_] != 0),
        chunks_(keeps_columns_ ? cutting_.chunks : 1),
        kept_(keeps_columns_ ? nest.columns.size : 1),
        strips_(cutting_.lines() * cutting_.chunks / chunks_) {
    constexpr std::int64_t kAmpleJobs = 64;
    const auto room = static_cast<std::int64_t>(
        results.scratch.size() / (nest.planes.size() * kept_ * totals * sizeof(Total)));
    runs_ = std::max<std::int64_t>(1, std::min({room, kAmpleJobs / (nest.planes.size() * chunks_),
                                                strips_ * cutting_.length() / kElementsPerJob}));
  }

  void run(const ReduceStrip<Total>& body) const {
    const std::int64_t grain = ceil_div(kElementsPerJob * runs_, strips_ * cutting_.length());
    parallel_ranges(nest_.planes.size() * chunks_ * runs_, grain,
                    [&](std::int64_t begin, std::int64_t end) {
                      Walker walker(cutting_);
                      Lanes lanes;
                      for (std::int64_t job = begin; job < end; ++job) {
                        run_job(job, walker, lanes, body);
                      }
                    });
    if (runs_ > 1) merge_runs();
  }

 private:
  using Lanes = std::array<std::array<Total, kStripLength>, 2>;

  void run_job(std::int64_t job, Walker& walker, Lanes& lanes,
               const ReduceStrip<Total>& body) const {
    const std::int64_t run = job % runs_;
    const auto chunk = static_cast<int>(job / runs_ % chunks_);
    const std::int64_t plane = job / runs_ / chunks_;
    const Offsets first = nest_.planes.offsets_at(plane);
    const int length = cutting_.length();
    for (int k = 0; k < totals_; ++k) std::fill_n(lanes[k].begin(), length, Total{});
    walker.walk(
        first,
        keeps_columns_ ? Range{chunk, chunk + 1} : Range{0, static_cast<int>(cutting_.chunks)},
        strips_ * run / runs_, strips_ * (run + 1) / runs_, [&](void* const* operands, int count) {
          body(lanes[0].data(), lanes[1].data(), operands, count);
        });
    const std::int64_t start = std::int64_t{chunk} * cutting_.width;
    const int width = keeps_columns_ ? cutting_.width : 1;
    for (int k = 0; k < totals_; ++k) {
      fold(lanes[k].data(), length / width, width);
      for (std::int64_t column = start; column < std::min(start + width, kept_); ++column) {
        const Total total = lanes[k][column - start];
        if (runs_ == 1) {
          finish(total, first[result_], k, column);
        } else {
          partials(plane, k, column)[run] = total;
        }
      }
    }
  }

  /// Leaves the totals of each column in the first row. Halving vectorises.
  static void fold(Total* lanes, int rows, int width) {
    vectorized([&] {
      for (int half = rows / 2; half > 0; half = rows / 2) {
        rows -= half;
        each({0, half * width}, [&](int i) { lanes[i].merge(lanes[rows * width + i]); });
      }
    });
  }

  void merge_runs() const {
    for (std::int64_t plane = 0; plane < nest_.planes.size(); ++plane) {
      const std::int64_t first = nest_.planes.offsets_at(plane)[result_];
      for (int k = 0; k < totals_; ++k) {
        for (std::int64_t column = 0; column < kept_; ++column) {
          Total total;
          for (const Total part : std::span(partials(plane, k, column), runs_)) total.merge(part);
          finish(total, first, k, column);
        }
      }
    }
  }

  [[nodiscard]] Total* partials(std::int64_t plane, int k, std::int64_t column) const {
    return reinterpret_cast<Total*>(results_.scratch.data()) +
           ((plane * totals_ + k) * kept_ + column) * runs_;
  }

  void finish(Total total, std::int64_t first, int k, std::int64_t column) const {
    deliver(
        total,
        results_.data + first + column * nest_.columns.strides[result_] + k * results_.to_second,
        results_.to_remainder, results_.accumulates);
  }

  const Nest& nest_;
  const Results& results_;
  int totals_;
  std::size_t result_;  // Its place among the arrays.
  Cutting cutting_;
  bool keeps_columns_;
  std::int64_t chunks_;  // Of results.
  std::int64_t kept_;    // Results in a plane.
  std::int64_t strips_;  // For each chunk of results.
  std::int64_t runs_;    // Into which those are divided.
};

}  // namespace

void map_strips(Nest nest, const MapStrip& body) {
  for (const Array& array : std::span(nest.arrays).first(nest.array_count)) {
    if (array.use == Use::gate && !is_finite(*static_cast<const float*>(array.data))) return;
  }
  for (const Loop& loop : nest.planes.all()) nest.rows.add_outer(loop);
  const Cutting cutting(nest, nest.array_count);
  parallel_ranges(
      cutting.lines() * cutting.chunks, kElementsPerJob / cutting.length(),
      [&](std::int64_t begin, std::int64_t end) {
        Walker(cutting).walk({}, {0, static_cast<int>(cutting.chunks)}, begin, end, body);
      });
}

template <class Total>
void reduce_strips(Nest nest, const Results& results, int totals, const ReduceStrip<Total>& body) {
  // Many short rows, as in a softmax over a few classes, vectorise across the rows instead.
  if (!nest.moves_parameter(nest.columns) && nest.columns.size * nest.rows.size() < kShortRow) {
    nest.rows.add_inner(nest.columns);
    nest.columns = nest.planes.take_inner();
  }
  Reduction<Total>(nest, results, totals).run(body);
}

template void reduce_strips(Nest, const Results&, int, const ReduceStrip<DoubleSum>&);
template void reduce_strips(Nest, const Results&, int, const ReduceStrip<Largest>&);

}  // namespace ooc::kernels::cpu
