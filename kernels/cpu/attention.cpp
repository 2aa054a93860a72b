// Each block of scores is held transposed, with a row for each key and a vector lane for each
// query. So the softmax needs no sum across lanes, and keys and values are read where they lie.

#include "kernels/cpu/attention.h"

#include <algorithm>
#include <cfloat>
#include <utility>
#include <vector>

#include "base/random.h"
#include "kernels/cpu/panels.h"
#include "kernels/cpu/parallel.h"
#include "kernels/functors/exponential.h"
#include "kernels/functors/functor.h"

namespace ooc::kernels::cpu {
namespace {

using Part = Attention::Part;

constexpr int kBlockQueries = 4 * kPanelColumns;
constexpr int kBlockKeys = 128;
using QueryLanes = std::array<float, kBlockQueries>;

template <class Body>
void each_query_lane(const Body& body) {
  each({0, kBlockQueries}, body);
}

/// Far smaller shares count for nothing, and would make the products slow as subnormal numbers.
inline float share_of(float gap) { return gap < -60 ? 0 : exponential(gap); }

/// A block of the queries of one head, with what it needs for one thread.
class QueryBlock {
 public:
  QueryBlock(const Attention& op, const Call& call)
      : op_(op),
        call_(call),
        key_heads_(view(Part::sum).box().c.coarsened(op.form.group)),
        depth_(view(Part::k).shape().c / key_heads_.size()),
        width_(view(Part::v).shape().c / key_heads_.size()),
        queries_(depth_),
        results_(std::max(depth_, width_)),
        scores_(kBlockKeys) {
    if (op.pass == Attention::Pass::forward) return;
    gradients_.resize(width_);
    slopes_.resize(kBlockKeys);
    query_rows_.resize(align_up(depth_, kPanelColumns));
    gradient_rows_.resize(align_up(width_, kPanelColumns));
  }

  /// Returns whether any of these queries attends to one of the call's keys.
  bool move_to(int sample, int head, int first_query) {
    sample_ = sample;
    head_ = head;
    rows_ = Range{first_query, first_query + kBlockQueries}.within(view(Part::q).box().h);
    keys_ = view(Part::k).box().h.within(op_.form.band.keys_of(rows_));
    return keys_.size() > 0;
  }

  void forward() {
    largest_.fill(-FLT_MAX);
    sum_.fill(1e-30F);
    std::ranges::fill(results_, Row{});
    if (call_.filled != 0) {
      load_statistics();
      load(Part::y, width_, results_.data());
      scale_results(sum_);
    }
    load(Part::q, depth_, queries_.data());
    for (int first = keys_.begin; first < keys_.end; first += kBlockKeys) {
      const Range keys = Range{first, first + kBlockKeys}.within(keys_);
      score(keys);
      widely_vectorized([&] { add_to_softmax(keys.size()); });
      drop(keys, scores_);
      multiply(width_, keys.size(), of_keys(Part::v, keys, width_).transpose(), scores_, results_,
               true);
    }
    QueryLanes inverse;
    each_query_lane([&](int i) { inverse[i] = 1 / sum_[i]; });
    scale_results(inverse);
    store(Part::y, width_, results_.data(), false);
    store(Part::largest, 1, &largest_, false);
    store(Part::sum, 1, &sum_, false);
  }

  /// Takes the blocks of keys whose number is `residue` modulo `classes`.
  void backward(int residue, int classes) {
    bool is_loaded = false;
    const int origin = view(Part::k).box().h.begin;
    for (int first = origin + residue * kBlockKeys; first < keys_.end;
         first += classes * kBlockKeys) {
      const Range keys = Range{first, first + kBlockKeys}.within(keys_);
      if (keys.size() == 0) continue;
      if (!std::exchange(is_loaded, true)) load_for_backward();
      score(keys);
      multiply(keys.size(), width_, of_keys(Part::v, keys, width_), gradients_, slopes_, false);
      drop(keys, slopes_);
      widely_vectorized([&] { pass_through_softmax(keys.size()); });
      drop(keys, scores_);
      multiply(depth_, keys.size(), of_keys(Part::k, keys, depth_).transpose(), slopes_, results_,
               true);
      add_to_keys(Part::dk, keys, depth_, slopes_, query_rows_);
      add_to_keys(Part::dv, keys, width_, scores_, gradient_rows_);
    }
    if (is_loaded) store(Part::dq, depth_, results_.data(), true);
  }

 private:
  struct alignas(64) Row : QueryLanes {};
  using Rows = std::vector<Row>;

  [[nodiscard]] const View& view(Part part) const { return call_.operands[op_.position(part)]; }

  [[nodiscard]] Matrix of_queries(Part part, int channels) const {
    return {view(part).element({sample_, rows_.begin}, head_ * channels), view(part).strides().h};
  }
  [[nodiscard]] Matrix of_keys(Part part, Range keys, int channels) const {
    return {view(part).element({sample_, keys.begin}, head_ / op_.form.group * channels),
            view(part).strides().h};
  }

  /// Lanes past the last query get zeros.
  void load(Part part, int channels, Row* rows) const {
    if (rows_.size() < kBlockQueries) std::fill_n(rows, channels, Row{});
    copy_transposed(of_queries(part, channels), rows_.size(), channels,
                    {rows->data(), kBlockQueries}, false);
  }
  void store(Part part, int channels, Row* rows, bool adds) const {
    copy_transposed({rows->data(), kBlockQueries}, channels, rows_.size(),
                    of_queries(part, channels), adds);
  }

  void load_statistics() {
    load(Part::largest, 1, &largest_);
    load(Part::sum, 1, &sum_);
  }

  /// As a factor whose rows are the queries, padded to whole panels.
  void load_rows(Part part, int channels, Rows& rows) const {
    const Matrix from = of_queries(part, channels);
    for (int query = 0; query < rows_.size(); ++query)
      std::copy_n(from.from(query, 0).data, channels,
                  rows.front().data() + query * std::ssize(rows));
  }

  void load_for_backward() {
    load_statistics();
    each_query_lane([&](int i) { sum_[i] = i < rows_.size() ? 1 / sum_[i] : 0; });
    load(Part::q, depth_, queries_.data());
    load(Part::dy, width_, gradients_.data());
    load(Part::y, width_, results_.data());
    load_rows(Part::q, depth_, query_rows_);
    load_rows(Part::dy, width_, gradient_rows_);
    dots_ = {};
    widely_vectorized([&] {
      for (int c = 0; c < width_; ++c)
        each_query_lane([&](int i) { dots_[i] += gradients_[c][i] * results_[c][i]; });
    });
    std::ranges::fill(results_, Row{});
  }

  /// c = a @ b, where b and c have a column for each query.
  void multiply(int rows, int depth, Matrix a, Rows& b, Rows& c, bool adds) const {
    multiply_panels({rows,
                     std::int64_t{ceil_div(rows_.size(), kPanelColumns)} * kPanelColumns,
                     depth,
                     a,
                     {b.front().data(), kBlockQueries},
                     {c.front().data(), kBlockQueries},
                     adds},
                    kPanelColumns);
  }

  void add_to_keys(Part part, Range keys, int channels, Rows& block, Rows& factor) const {
    multiply_panels({keys.size(),
                     channels,
                     rows_.size(),
                     {block.front().data(), kBlockQueries},
                     {factor.front().data(), std::ssize(factor)},
                     of_keys(part, keys, channels),
                     true},
                    kPanelColumns);
  }

  void scale_results(const QueryLanes& factors) {
    widely_vectorized([&] {
      for (int c = 0; c < width_; ++c)
        each_query_lane([&](int i) { results_[c][i] *= factors[i]; });
    });
  }

  void score(Range keys) {
    if (rows_.size() < kBlockQueries) std::fill_n(scores_.begin(), keys.size(), Row{});
    multiply(keys.size(), depth_, of_keys(Part::k, keys, depth_), queries_, scores_, false);
    if (op_.form.has_mask) add_mask(keys);
    const Band band = op_.form.band;
    if (band.allows_all(rows_, keys)) return;
    widely_vectorized([&] {
      for (int key = keys.begin; key < keys.end; ++key) {
        Row& row = scores_[key - keys.begin];
        const int gap = key - rows_.begin;
        each_query_lane([&](int i) {
          row[i] = gap - i > band.most || gap - i < band.least ? -HUGE_VALF : row[i];
        });
      }
    });
  }

  void add_mask(Range keys) {
    const View& mask = view(Part::mask);
    const bool follows_keys = mask.shape().c > 1;
    auto* const first =
        reinterpret_cast<float*>(mask.address({.n = sample_,
                                               .h = rows_.begin,
                                               .c = follows_keys ? keys.begin : mask.box().c.begin,
                                               .d = head_}));
    const std::int64_t down = mask.strides().h;
    if (follows_keys && down != 0)
      return copy_transposed({first, down}, rows_.size(), keys.size(),
                             {scores_.front().data(), kBlockQueries}, true);
    if (down != 0) {
      for (int key = 0; key < keys.size(); ++key)
        each({0, rows_.size()}, [&](int i) { scores_[key][i] += first[i * down]; });
      return;
    }
    widely_vectorized([&] {
      for (int key = 0; key < keys.size(); ++key) {
        const float addend = first[follows_keys ? key : 0];
        each_query_lane([&](int i) { scores_[key][i] += addend; });
      }
    });
  }

  /// The same draws as the operator's own Dropout makes.
  void drop(Range keys, Rows& block) const {
    if (!op_.form.dropout) return;
    const Dropout& dropout = *op_.form.dropout;
    const Random random =
        Random(call_.step.random_key).fork(dropout.layer_key).from(dropout.first_element);
    const float share = dropout.share;
    const float gain = share < 1 ? 1 / (1 - share) : 0;
    const std::int64_t down = dropout.strides.h;
    const std::int64_t corner = dropout.strides.offset({.n = sample_,
                                                        .h = rows_.begin,
                                                        .c = keys.begin,
                                                        .d = head_ % op_.form.group,
                                                        .v = head_ / op_.form.group});
    widely_vectorized([&] {
      for (int key = 0; key < keys.size(); ++key) {
        Row& row = block[key];
        each_query_lane(
            [&](int i) { row[i] *= random.uniform(corner + key + i * down) < share ? 0 : gain; });
      }
    });
  }

  /// Leaves the block's exponentials in `scores_`.
  void add_to_softmax(int keys) {
    Row raised = largest_;
    for (int key = 0; key < keys; ++key)
      each_query_lane(
          [&](int i) { raised[i] = scores_[key][i] > raised[i] ? scores_[key][i] : raised[i]; });
    Row sum{};
    for (int key = 0; key < keys; ++key)
      each_query_lane(
          [&](int i) { sum[i] += scores_[key][i] = share_of(scores_[key][i] - raised[i]); });
    Row kept;
    each_query_lane([&](int i) {
      kept[i] = share_of(largest_[i] - raised[i]);
      sum_[i] = sum_[i] * kept[i] + sum[i];
    });
    largest_ = raised;
    for (int c = 0; c < width_; ++c) each_query_lane([&](int i) { results_[c][i] *= kept[i]; });
  }

  /// `sum_` holds the inverse.
  void pass_through_softmax(int keys) {
    const Row largest = largest_;
    const Row inverse = sum_;
    const Row dots = dots_;
    for (int key = 0; key < keys; ++key) {
      Row& shares = scores_[key];
      Row& slopes = slopes_[key];
      each_query_lane([&](int i) {
        shares[i] = share_of(shares[i] - largest[i]) * inverse[i];
        slopes[i] = shares[i] * (slopes[i] - dots[i]);
      });
    }
  }

  const Attention& op_;
  const Call& call_;
  Range key_heads_;
  int depth_;  // Of a head's queries and keys.
  int width_;  // Of its values.
  int sample_ = 0;
  int head_ = 0;
  Range rows_, keys_;
  Row largest_{}, sum_{}, dots_{};
  Rows queries_, results_, scores_, gradients_, slopes_, query_rows_, gradient_rows_;
};

void clear_rows(const View& view) {
  Box rows = view.box();
  rows.c.end = rows.c.begin + 1;
  for_each_position(rows, [&](const Point& start) {
    std::fill_n(reinterpret_cast<float*>(view.address(start)), view.shape().c, 0.0F);
  });
}

void attend_forwards(const Attention& op, const Call& call, const Box& sums, int blocks) {
  const std::int64_t jobs = std::int64_t{sums.n.size()} * sums.c.size() * blocks;
  parallel_ranges(jobs, 1, [&](std::int64_t begin, std::int64_t end) {
    QueryBlock block(op, call);
    for (std::int64_t job = begin; job < end; ++job) {
      const auto head = static_cast<int>(job / blocks);
      const bool has_keys =
          block.move_to(sums.n.begin + head / sums.c.size(), sums.c.begin + head % sums.c.size(),
                        sums.h.begin + static_cast<int>(job % blocks) * kBlockQueries);
      if (has_keys || call.filled == 0) block.forward();
    }
  });
}

}  // namespace

void attend(const Attention& op, const Call& call) {
  const Box& sums = call.operands[op.position(Part::sum)].box();
  const int blocks = ceil_div(sums.h.size(), kBlockQueries);
  if (op.pass == Attention::Pass::forward) return attend_forwards(op, call, sums, blocks);

  for (int output = 0; output < 3; ++output) {
    if ((call.filled >> output & 1U) == 0)
      clear_rows(call.operands[op.position(Part::dq) + output]);
  }
  // With few heads, the blocks of queries and of keys are each dealt out to several classes. Each
  // round pairs those anew, so that no two jobs of a round add to the same rows.
  constexpr int kAmpleJobs = 32;
  const Range key_heads = sums.c.coarsened(op.form.group);
  const int heads = sums.n.size() * key_heads.size();
  const int classes = std::max(1, std::min({ceil_div(kAmpleJobs, heads), blocks,
                                            call.operands[1].shape().h / (4 * kBlockKeys)}));
  for (int round = 0; round < classes; ++round) {
    parallel_ranges(std::int64_t{heads} * classes, 1, [&](std::int64_t begin, std::int64_t end) {
      QueryBlock block(op, call);
      for (auto job = static_cast<int>(begin); job < end; ++job) {
        const int sample = sums.n.begin + job / classes / key_heads.size();
        const int first_head = (key_heads.begin + job / classes % key_heads.size()) * op.form.group;
        for (int turn = 0; turn < blocks * op.form.group; ++turn) {
          const int index = turn % blocks;
          if (index % classes == job % classes &&
              block.move_to(sample, first_head + turn / blocks,
                            sums.h.begin + index * kBlockQueries)) {
            block.backward((job + round) % classes, classes);
          }
        }
      }
    });
  }
}

}  // namespace ooc::kernels::cpu
