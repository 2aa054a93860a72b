#include "graph/ops/attention.h"

#include "graph/autodiff.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/matmul.h"
#include "graph/ops/reduction.h"
#include "graph/ops/softmax.h"

namespace ooc {
namespace {

using Part = Attention::Part;

bool has_row_per_key(Part part) {
  return part == Part::k || part == Part::v || part == Part::dk || part == Part::dv;
}
bool is_like_mask(Part part) { return part == Part::mask || part == Part::dmask; }

/// The three products among a, b and y = a @ b, where b has its rows along `rows_of_b`.
struct HeadProducts {
  explicit HeadProducts(int rows_of_b, int channels_of_b)
      : geometry{.b = {Axis::n, Axis::v, Axis::d, rows_of_b, Axis::w, channels_of_b}} {}

  MatMulGeometry geometry;
  MatMul y{MatMul::Pass::forward, geometry};
  MatMul a{MatMul::Pass::a_gradient, geometry};
  MatMul b{MatMul::Pass::b_gradient, geometry};
};

const HeadProducts kScoring(Axis::c, kDepthLoop);   // scores = q @ k'
const HeadProducts kBlending(kDepthLoop, Axis::c);  // y = probabilities @ v

/// One piece of work, a block of scores at a time.
class AttentionParts {
 public:
  AttentionParts(const Attention& op, Parts& parts)
      : op_(op),
        parts_(parts),
        scores_(op.scores_of(whole(Part::q).box, whole(Part::k).box, whole(Part::sum).box)) {
    // Thin blocks follow a band closely, and thinner ones would slow the products.
    constexpr int kBandQueries = 256;
    constexpr int kFewQueries = 64;
    constexpr int kFewKeys = 128;
    Shape block = scores_.shape();
    if (op.form.band != Band{}) block.h = std::min(block.h, kBandQueries);
    block.c = std::clamp(op.form.band.keys_of({0, block.h}).size(), 1, block.c);
    block_ = shrunk_to_fit(block, parts.room() / (op.pass == Attention::Pass::forward ? 1 : 2),
                           {{Axis::n},
                            {Axis::h, kBandQueries},
                            {Axis::v},
                            {Axis::h, kFewQueries},
                            {Axis::c, kFewKeys},
                            {Axis::d},
                            {Axis::h}});
    first_ = parts.take_scratch(block_);
    per_row_ = parts.take_scratch(block_.with_channels(1));
  }

  void forward() {
    static const Divide divide;
    static const Multiply multiply;
    if (!parts_.is_filled(op_.position(Part::y))) {
      RunningSoftmax{whole(Part::largest), whole(Part::sum)}.start(parts_);
      parts_.fill_with_zeros(whole(Part::y));
    }
    for_each_score_block([&](const Box& block, bool /*starts_rows*/) {
      const Place scores = score(block);
      const Place kept = per_row_.holding(rows_of(block));
      RunningSoftmax{at(Part::largest, block), at(Part::sum, block)}.add(parts_, scores, kept);
      to_probabilities(scores);
      drop(scores);
      const Place y = at(Part::y, block);
      parts_.overwrite(divide, {kept, at(Part::sum, block), kept});
      parts_.overwrite(multiply, {y, kept, y});
      parts_.accumulate(kBlending.y, {scores, at(Part::v, block), y});
    });
  }

  void backward() {
    static const Multiply multiply;
    static const AxisSum sum;
    static const SoftmaxGradient through_softmax;
    const bool has_dmask = op_.pass == Attention::Pass::backward_with_mask;
    for (const Part part : {Part::dq, Part::dk, Part::dv, Part::dmask}) {
      if ((part != Part::dmask || has_dmask) && !parts_.is_filled(op_.position(part)))
        parts_.fill_with_zeros(whole(part));
    }
    const int value_size = at(Part::y, scores_).box.c.size();
    const Place second = parts_.take_scratch(block_.with_channels(std::max(block_.c, value_size)));
    for_each_score_block([&](const Box& block, bool starts_rows) {
      const Place dy = at(Part::dy, block);
      const Place dots = per_row_.holding(rows_of(block));
      if (starts_rows) {
        parts_.overwrite(multiply, {dy, at(Part::y, block), second.holding(dy.box)});
        parts_.overwrite(sum, {second.holding(dy.box), dots});
      }
      const Place shares = score(block);
      const Place slopes = second.holding(block);
      to_probabilities(shares);
      parts_.overwrite(kBlending.a, {dy, at(Part::v, block), slopes});
      drop(slopes);
      parts_.overwrite(through_softmax, {slopes, shares, dots, slopes});
      if (has_dmask) parts_.accumulate(sum, {slopes, at(Part::dmask, block)});
      parts_.accumulate(kScoring.a, {slopes, at(Part::k, block), at(Part::dq, block)});
      parts_.accumulate(kScoring.b, {at(Part::q, block), slopes, at(Part::dk, block)});
      drop(shares);
      parts_.accumulate(kBlending.b, {shares, dy, at(Part::dv, block)});
    });
  }

 private:
  [[nodiscard]] const Place& whole(Part part) const { return parts_.operand(op_.position(part)); }
  static Box rows_of(Box block) {
    block.c = {0, 1};
    return block;
  }

  /// What a block of scores touches of an operand.
  [[nodiscard]] Place at(Part part, Box block) const {
    const Place all = Attention::by_heads(part, whole(part), scores_);
    if (is_like_mask(part))
      return all.following(block, {Axis::n, Axis::v, Axis::d, Axis::h, Axis::c});
    if (has_row_per_key(part)) block.h = block.c;
    return all.following(block, {Axis::n, Axis::v, Axis::d, Axis::h});
  }

  void for_each_score_block(const std::function<void(const Box&, bool)>& visit) const {
    for_each_block(scores_, block_.with_channels(scores_.c.size()), [&](Box rows) {
      rows.c = rows.c.within(op_.form.band.keys_of(rows.h));
      for_each_block(rows, block_,
                     [&](const Box& block) { visit(block, block.c.begin == rows.c.begin); });
    });
  }

  Place score(const Box& block) {
    static const Add add;
    const Place scores = first_.holding(block);
    parts_.overwrite(kScoring.y, {at(Part::q, block), at(Part::k, block), scores});
    if (op_.form.has_mask) parts_.overwrite(add, {scores, at(Part::mask, block), scores});
    const Band band = op_.form.band;
    // Only the keys at either end can lie outside the band.
    for (const Range edge : {Range{block.c.begin, block.h.end - 1 + band.least},
                             Range{block.h.begin + band.most + 1, block.c.end}}) {
      Box part = block;
      part.c = edge.coarsened(kEdgeGranule).refined(kEdgeGranule).within(block.c);
      if (edge.size() > 0) parts_.overwrite(op_.keep_band, {scores.part(part), scores.part(part)});
    }
    return scores;
  }

  void to_probabilities(const Place& scores) {
    static const Softmax softmax;
    parts_.overwrite(softmax,
                     {scores, at(Part::largest, scores.box), at(Part::sum, scores.box), scores});
  }

  void drop(const Place& values) {
    if (op_.form.dropout) parts_.overwrite(*op_.form.dropout, {values, values});
  }

  static constexpr int kEdgeGranule = 4;  // Whole vectors.

  const Attention& op_;
  Parts& parts_;
  Box scores_;
  Shape block_;
  Place first_, per_row_;
};

}  // namespace

LoopNest Attention::loops(Shapes shapes) const {
  LoopNest nest = LoopNest::over(shapes[0].with_channels(form.key_heads), shapes[1].h);
  std::swap(nest.cuts[Axis::c], nest.cuts[kDepthLoop]);  // Tiles of keys are bands of rows.
  return nest;
}

Range Attention::needed(Shapes shapes, const Work& work, int /*loop*/) const {
  const int keys = shapes[1].h;
  if (pass == Pass::backward_with_mask) return {0, keys};
  Range range = form.band.keys_of(work[Axis::h]);
  // Some piece must write each tile of dk, even one that no query attends to.
  if (work[Axis::h].begin == 0) range.begin = 0;
  if (work[Axis::h].end == shapes[0].h) range.end = keys;
  return clamp_nonempty(range, keys);
}

Box Attention::region(Shapes shapes, std::size_t operand, const Work& work) const {
  const Shape& shape = shapes[operand];
  const Part part = part_at(operand);
  Box box = Op::region(shapes, operand, work);
  if (is_like_mask(part)) {
    if (shape.d > 1) box.d = work[Axis::c].refined(form.group);
    if (shape.c > 1) box.c = work[kDepthLoop];
    return box;
  }
  if (has_row_per_key(part)) box.h = work[kDepthLoop];
  box.c = work[Axis::c].refined(shape.c / form.key_heads);
  return box;
}

Box Attention::scores_of(const Box& q, const Box& k, const Box& sum) const {
  return {q.n, q.h, {0, 1}, k.h, {0, form.group}, sum.c.coarsened(form.group)};
}

Place Attention::by_heads(Part part, const Place& place, const Box& scores) {
  Place heads = place;
  Strides& strides = heads.location.strides;
  if (is_like_mask(part) && place.box.d.size() == 1) {
    heads.box.d = {0, 1};
    return heads;
  }
  heads.box.v = scores.v;
  heads.box.d = has_row_per_key(part) ? Range{0, 1} : scores.d;
  if (!is_like_mask(part)) {
    heads.box.c = {0, place.box.c.size() / heads.box.v.size() / heads.box.d.size()};
    strides.d = heads.box.c.size();
  }
  strides.v = strides.d * heads.box.d.size();
  return heads;
}

double Attention::flops(Regions regions) const {
  const Box& q = regions[0];
  const Range keys = regions[1].h;
  double pairs = 0;
  for (int query = q.h.begin; query < q.h.end; ++query)
    pairs += keys.within(form.band.keys_of({query, query + 1})).size();
  const double of_q = q.c.size();
  const double of_y = regions[position(Part::y)].c.size();
  return 2 * pairs * q.n.size() * (pass == Pass::forward ? of_q + of_y : 3 * of_q + 2 * of_y);
}

void Attention::run_parts(Parts& parts) const {
  AttentionParts blocks(*this, parts);
  pass == Pass::forward ? blocks.forward() : blocks.backward();
}

void Attention::differentiate(Backward& backward) const {
  std::vector<TensorId> inputs(backward.input_count());
  for (std::size_t index = 0; index < inputs.size(); ++index) inputs[index] = backward.input(index);
  inputs.insert(inputs.end(), {backward.output(0), backward.output(1), backward.output(2),
                               backward.output_gradient()});
  std::vector<std::size_t> receivers{0, 1, 2};
  const bool trains_mask = form.has_mask && backward.wants(position(Part::mask));
  if (trains_mask) receivers.push_back(position(Part::mask));
  backward.give_each(
      std::make_shared<Attention>(trains_mask ? Pass::backward_with_mask : Pass::backward, form),
      std::move(inputs), receivers);
}

LoopNest Rotary::loops(Shapes shapes) const {
  return LoopNest::over(shapes[0].with_channels(shapes[0].c / shapes[1].c));
}

Box Rotary::region(Shapes shapes, std::size_t operand, const Work& work) const {
  Box box = Op::region(shapes, operand, work);
  box.c = (operand == 1 || operand == 2 ? Range{0, 1} : work[Axis::c]).refined(shapes[1].c);
  return box;
}

void Rotary::differentiate(Backward& backward) const {
  backward.give(0, Rotary(!is_transposed),
                {backward.output_gradient(), backward.input(1), backward.input(2)});
}

}  // namespace ooc
