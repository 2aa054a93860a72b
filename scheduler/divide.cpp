#include "scheduler/divide.h"

#include <map>
#include <utility>

#include "graph/ops/arithmetic.h"
#include "graph/ops/attention.h"
#include "graph/ops/normalization.h"
#include "graph/ops/reduction.h"
#include "graph/ops/reshape.h"
#include "graph/ops/routing.h"
#include "scheduler/batch_axes.h"
#include "scheduler/turns.h"

namespace ooc {
namespace {

/// Whether the node, given addends of its inputs, gives addends of its output.
bool is_linear(const Node& node) {
  const auto is_f32 = [](const Shape& shape) { return shape.type == ElementType::f32; };
  if (!std::ranges::all_of(node.shapes, is_f32)) return false;
  if (const auto* line = op_cast<Activation>(*node.op))
    return line->curve.kind == Curve::Kind::line && line->curve.b == 0;
  constexpr std::array kLinear{Add::kName,        Copy::kName,      Slice::kName,
                               Concat::kName,     Reshape::kName,   AxisSum::kName,
                               ChannelSum::kName, GroupSums::kName, ScaledSum::kName};
  return std::ranges::count(kLinear, node.op->name()) > 0;
}

/// The operator for a part of its operands, which have the shapes `local`. The output's part starts
/// at `first` along `axis`.
std::shared_ptr<const Op> for_part(const Node& node, Shapes local, int axis, int first) {
  const auto moved = [&](auto random, int along) {
    random.first_element = first * random.strides[along];
    return random;
  };
  if (const auto* dropout = op_cast<Dropout>(*node.op))
    return std::make_shared<Dropout>(moved(*dropout, axis));
  if (const auto* noise = op_cast<RandomNoise>(*node.op))
    return std::make_shared<RandomNoise>(moved(*noise, axis));
  if (const auto* attention = op_cast<Attention>(*node.op);
      attention != nullptr && attention->form.dropout) {
    auto copy = std::make_shared<Attention>(*attention);
    copy->form.dropout = moved(*attention->form.dropout, Axis::n);
    return copy;
  }
  const auto* reshape = op_cast<Reshape>(*node.op);
  if (reshape == nullptr) return node.op;
  std::vector<Factor> factors = reshape->factors;
  for (Factor& factor : factors) {
    if (factor.y.axis == axis && factor.y.step * factor.size == node.shapes[1][axis])
      factor.size = local[1][axis] / factor.y.step;
  }
  std::erase_if(factors, [](const Factor& factor) { return factor.size == 1; });
  return std::make_shared<Reshape>(factors, local[0], local[1]);
}

/// By tensor: the last node, updates aside, whose tasks may read it through virtual tensors.
std::vector<int> find_last_readers(const Program& program) {
  std::vector<int> last(program.tensors.size());
  for (auto index = static_cast<int>(program.nodes.size()); index-- > 0;) {
    const Node& node = program.nodes[index];
    if (program.updates_state(node)) continue;
    const int reach = node.op->traits().recomputable ? last[node.outputs.front()] : 0;
    for (const TensorId input : node.inputs) last[input] = std::max({last[input], index, reach});
  }
  return last;
}

/// The forms in which a process has a tensor of the whole program.
struct Forms {
  std::optional<TensorId> whole;
  std::map<int, TensorId> shares;  ///< By the axis of the samples.
  std::optional<TensorId> addend;
  std::optional<TensorId> own_rows;
  bool is_sum = false;     ///< It came as an addend.
  bool has_pairs = false;  ///< See `sums_shape`.
  int node = 0;            ///< That wrote it.
  int after = -1;          ///< See `Errand`.
};

class Dividing {
 public:
  Dividing(const Program& whole, const Division& division)
      : whole_(whole),
        division_(division),
        batch_size_(batch_size_of(whole)),
        share_(division.own_share(batch_size_)),
        axes_(find_batch_axes(whole, batch_size_)),
        readers_(whole.readers()),
        last_readers_(find_last_readers(whole)),
        forms_(whole.tensors.size()),
        homes_(whole.tensors.size()),
        result_{.uses_bf16 = whole.uses_bf16} {}

  Program run() && {
    for (TensorId tensor = 0; tensor < std::ssize(forms_); ++tensor) add_home(tensor);
    for (; node_ < std::ssize(whole_.nodes); ++node_) {
      const Node& node = whole_.nodes[node_];
      layer_ = node.layer;
      whole_.updates_state(node) ? add_update(node) : add_node(node);
    }
    for (Node& update : updates_)
      result_.add_node(update.op, update.inputs, update.outputs, update.layer);
    assign_turns(whole_, errands_);
    drop_unused_nodes(result_);
    if (result_.nodes.empty())
      result_.add_copy_as_output(zeros({}), "nothing");  // A plan needs a task.
    return std::move(result_);
  }

 private:
  [[nodiscard]] bool is_idle() const { return share_.size() == 0; }
  [[nodiscard]] Range part_along(const Shape& shape, int axis) const {
    return (is_idle() ? Range{0, 1} : share_).refined(shape[axis] / batch_size_);
  }
  [[nodiscard]] Shape part_of(const Shape& shape, int axis) const {
    return axis == kNoAxis ? shape : shape.with(axis, part_along(shape, axis).size());
  }

  template <class T>
  TensorId apply(T op, const std::vector<TensorId>& inputs, Shape shape) {
    return result_.apply(std::move(op), inputs, shape, layer_);
  }
  /// Sums are read column by column, which only a stored tensor allows.
  TensorId zeros(Shape shape) {
    shape.type = ElementType::f32;
    const TensorId filled = apply(Fill(0), {}, shape);
    const bool may_be_sums = shape.w > 1 && shape.w <= kNarrowColumns &&
                             shape.pixels() == std::int64_t{shape.n} * shape.w;
    return may_be_sums ? apply(Copy(/*is_stored=*/true), {filled}, shape) : filled;
  }
  TensorId as_type(TensorId local, ElementType type) {
    const Shape shape = result_.shape(local);
    return shape.type == type ? local : apply(Copy(), {local}, shape.as(type));
  }

  void add_home(TensorId id) {
    Tensor tensor = whole_.tensors[id];
    if (tensor.role == Role::temporary) return;
    if (is_by_sample(tensor)) tensor.shape = part_of(tensor.shape, Axis::n);
    if (const auto rows = division_.own_rows(tensor.shape);
        rows && tensor.spread == Spread::own_rows) {
      tensor.shape = rows->shape();
      tensor.tile = rows->tile();
    }
    homes_[id] = result_.add_tensor(tensor);
    Forms& forms = forms_[id];
    if (tensor.role == Role::input) forms.shares[Axis::n] = homes_[id];
    if (tensor.role != Role::state) return;
    forms.is_sum = tensor.spread == Spread::addend;
    (forms.is_sum ? forms.addend : forms.whole) = homes_[id];
    layer_ = tensor.name;
    settle(id);
  }

  TensorId exchange(Collective collective, TensorId tensor, TensorId local) {
    const Shape shape = result_.shape(local);
    const Shape message = division_.message_of(shape, collective != Collective::all_reduce);
    const auto op = std::make_shared<Exchange>(collective, shape, message, division_.processes());
    const TensorId result = result_.add_tensor({.name = layer_, .shape = shape, .tile = message});
    result_.add_node(op, {local}, {result}, layer_);
    const auto only_learns_from_it = [&](int reader) {
      const Node& node = whole_.nodes[reader];
      return whole_.updates_state(node) ? node.inputs.front() == tensor : takes_squares(node);
    };
    Forms& forms = forms_[tensor];
    const bool is_gradient = !readers_[tensor].empty() &&
                             whole_.updates_state(whole_.nodes[readers_[tensor].back()]) &&
                             std::ranges::all_of(readers_[tensor], only_learns_from_it);
    errands_.push_back(
        {op, is_gradient ? Errand::Kind::gradient : Errand::Kind::urgent, node_, forms.after});
    if (is_gradient) forms.after = static_cast<int>(errands_.size()) - 1;
    return result;
  }

  /// A share lies among zeros, and a whole tensor counts only in the first process.
  TensorId addend(TensorId tensor) {
    Forms& forms = forms_[tensor];
    if (forms.addend) return *forms.addend;
    const Shape shape = whole_.shape(tensor).as(ElementType::f32);
    if (forms.whole) return forms.addend.emplace(division_.rank == 0 ? *forms.whole : zeros(shape));
    if (is_idle()) return forms.addend.emplace(zeros(shape));
    const auto [axis, share] = *forms.shares.begin();
    const Range own = part_along(shape, axis);
    std::vector<TensorId> pieces;
    std::vector<int> starts;
    for (const Range piece : {Range{0, own.begin}, own, {own.end, shape[axis]}}) {
      if (piece.size() == 0) continue;
      starts.push_back(piece.begin);
      pieces.push_back(piece == own ? as_type(share, ElementType::f32)
                                    : zeros(shape.with(axis, piece.size())));
    }
    return forms.addend.emplace(pieces.size() == 1 ? pieces.front()
                                                   : apply(Concat(starts, axis), pieces, shape));
  }

  TensorId whole(TensorId tensor) {
    Forms& forms = forms_[tensor];
    if (forms.whole) return *forms.whole;
    const Shape shape = whole_.shape(tensor);
    if (!forms.has_pairs || shape.pixels() > shape.w)
      return forms.whole.emplace(
          as_type(exchange(Collective::all_reduce, tensor, addend(tensor)), shape.type));
    // Adding the two floats of a sum one by one would lose the precision that they are for.
    const TensorId rows =
        apply(Broadcast(), {addend(tensor)}, shape.with(Axis::n, division_.processes()));
    return forms.whole.emplace(
        apply(GroupSums(1), {exchange(Collective::all_gather, tensor, rows)}, shape));
  }

  TensorId share(TensorId tensor, int axis) {
    if (axis == kNoAxis) return whole(tensor);
    std::map<int, TensorId>& shares = forms_[tensor].shares;
    if (shares.contains(axis)) return shares.at(axis);
    const Shape shape = whole_.shape(tensor);
    Point start;
    start[axis] = part_along(shape, axis).begin;
    const TensorId part = apply(Slice(start), {whole(tensor)}, part_of(shape, axis));
    return shares[axis] = part;
  }

  TensorId own_rows(TensorId tensor) {
    Forms& forms = forms_[tensor];
    if (forms.own_rows) return *forms.own_rows;
    const OwnRows rows = division_.own_rows(whole_.shape(tensor)).value();
    const TensorId all =
        forms.whole ? *forms.whole : exchange(Collective::reduce_scatter, tensor, addend(tensor));
    forms.own_rows =
        result_.add_tensor({.name = layer_, .shape = rows.shape(), .tile = rows.tile()});
    result_.add_node(std::make_shared<OnOwnRows>(std::make_shared<Copy>(), rows, 0, 1, 1), {all},
                     {*forms.own_rows}, layer_);
    return *forms.own_rows;
  }

  /// As for a gradient's norm, which needs each row in only one process.
  static bool takes_squares(const Node& node) {
    return op_cast<Moments>(*node.op) != nullptr && node.shapes.back().n == 1;
  }
  [[nodiscard]] bool updates_addend(const Node& node) const {
    return whole_.tensors[node.outputs.front()].spread == Spread::addend;
  }
  [[nodiscard]] bool updates_own_rows(const Node& node) const {
    return whole_.tensors[node.outputs.back()].spread == Spread::own_rows &&
           division_.own_rows(node.shapes.back());
  }

  /// Sends a sum over the samples on its way at once, unless all that read it can take addends.
  void settle(TensorId tensor) {
    const Forms& forms = forms_[tensor];
    bool is_needed = false;
    bool needs_rows = false;
    bool needs_whole = false;
    for (const int index : readers_[tensor]) {
      const Node& reader = whole_.nodes[index];
      const bool is_learnt = whole_.updates_state(reader) && reader.inputs.front() == tensor;
      if (is_linear(reader) || (is_learnt && updates_addend(reader))) continue;
      is_needed = is_needed || forms.is_sum || (is_learnt && !forms.whole);
      const bool takes_rows = is_learnt && updates_own_rows(reader);
      needs_rows = needs_rows || takes_rows;
      needs_whole = needs_whole || !(takes_rows || takes_squares(reader));
    }
    if (is_needed) needs_rows && !needs_whole ? own_rows(tensor) : whole(tensor);
  }

  /// Whether the exchange of an input can wait until after this node, at little cost.
  [[nodiscard]] bool passes_addends(const Node& node) const {
    return is_linear(node) && std::ranges::any_of(node.inputs, [&](TensorId input) {
             return forms_[input].is_sum && !forms_[input].whole &&
                    whole_.shape(input).bytes() >= node.shapes.back().bytes();
           });
  }

  void add_node(const Node& node) {
    const std::optional<BatchAxes>& found = axes_[node_];
    const BatchAxes axes = found.value_or(BatchAxes(node.shapes.size(), kNoAxis));
    const bool takes_rows = !found && takes_squares(node) && forms_[node.inputs.front()].own_rows;
    const bool takes_addends = !found && passes_addends(node);
    const bool gives_addends = found || takes_rows || takes_addends;
    std::vector<TensorId> inputs;
    int after = -1;
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const TensorId input = node.inputs[index];
      inputs.push_back(takes_rows      ? own_rows(input)
                       : takes_addends ? addend(input)
                                       : share(input, axes[index]));
      after = std::max(after, forms_[input].after);
    }
    std::vector<TensorId> outputs;
    for (const TensorId output : node.outputs) {
      const int axis = axes[inputs.size() + outputs.size()];
      Forms& forms = forms_[output] = {
          .is_sum = gives_addends && axis == kNoAxis, .node = node_, .after = after};
      forms.has_pairs = forms.is_sum && node.op->traits().gives_sums;
      outputs.push_back(add_result(output, axis, found.has_value()));
    }
    result_.add_node(node.op, inputs, outputs, layer_);
    if (found && batch_size_ > 1) {
      const std::size_t output = node.inputs.size();
      const int first =
          axes[output] == kNoAxis ? 0 : part_along(node.shapes[output], axes[output]).begin;
      result_.nodes.back().op = for_part(node, result_.nodes.back().shapes, axes[output], first);
    }
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      if (found && is_idle() && forms_[node.outputs[index]].is_sum)
        forms_[node.outputs[index]].addend = zeros(result_.shape(outputs[index]));
      settle(node.outputs[index]);
      send_home(node.outputs[index], outputs[index]);
    }
  }

  /// The tensor that a node writes: an output's home, if it comes in the form that belongs there.
  TensorId add_result(TensorId tensor, int axis, bool is_divided) {
    const Tensor& original = whole_.tensors[tensor];
    Forms& forms = forms_[tensor];
    const bool goes_home = original.role == Role::output && !forms.is_sum &&
                           !(is_divided && is_idle()) &&
                           axis == (is_by_sample(original) ? Axis::n : kNoAxis);
    const TensorId result =
        goes_home ? homes_[tensor]
                  : result_.add_tensor({original.name, part_of(original.shape, axis)});
    if (axis != kNoAxis) return forms.shares[axis] = result;
    return (forms.is_sum ? forms.addend : forms.whole).emplace(result);
  }

  void send_home(TensorId tensor, TensorId written) {
    const Tensor& original = whole_.tensors[tensor];
    if (original.role != Role::output || written == homes_[tensor]) return;
    const TensorId result = share(tensor, is_by_sample(original) ? Axis::n : kNoAxis);
    if (!is_by_sample(original) || !is_idle())
      result_.add_node(std::make_shared<Copy>(), {result}, {homes_[tensor]}, layer_);
  }

  void add_update(const Node& node) {
    const TensorId source = node.inputs.front();
    Node update{node.op, {}, {}, {}, layer_};
    update.inputs.push_back(updates_addend(node)     ? addend(source)
                            : updates_own_rows(node) ? own_rows(source)
                                                     : whole(source));
    for (const TensorId input : std::span(node.inputs).subspan(1))
      update.inputs.push_back(whole(input));
    for (const TensorId output : node.outputs) update.outputs.push_back(homes_[output]);
    if (!updates_own_rows(node)) return updates_.push_back(std::move(update));

    const TensorId parameter = node.outputs.front();
    const OwnRows rows = division_.own_rows(whole_.shape(parameter)).value();
    const std::size_t inputs = node.inputs.size();
    update.op = std::make_shared<OnOwnRows>(node.op, rows, inputs, inputs, node.outputs.size());
    updates_.push_back(std::move(update));
    const auto gather = std::make_shared<Exchange>(Collective::all_gather, rows.whole, rows.message,
                                                   rows.processes);
    result_.tensors[homes_[parameter]].tile = rows.message;
    updates_.push_back({gather, {}, {homes_[parameter]}, {}, layer_});
    Errand errand{gather, Errand::Kind::weights, last_readers_[parameter]};
    for (const TensorId input : node.inputs) {
      errand.node = std::max(errand.node, forms_[input].node);
      errand.after = std::max(errand.after, forms_[input].after);
    }
    errands_.push_back(errand);
  }

  const Program& whole_;
  const Division& division_;
  int batch_size_;
  Range share_;
  std::vector<std::optional<BatchAxes>> axes_;  // By node.
  // By tensor of the whole program.
  std::vector<std::vector<int>> readers_;
  std::vector<int> last_readers_;
  std::vector<Forms> forms_;
  std::vector<TensorId> homes_;

  Program result_;
  std::vector<Node> updates_;  // They come last.
  std::vector<Errand> errands_;
  int node_ = 0;
  std::string layer_;
};

}  // namespace

int batch_size_of(const Program& program) {
  const auto input = std::ranges::find(program.tensors, Role::input, &Tensor::role);
  return input == program.tensors.end() ? 1 : input->shape.n;
}

Program divide(const Program& whole, const Division& division) {
  return division.is_alone() ? whole : Dividing(whole, division).run();
}

}  // namespace ooc
