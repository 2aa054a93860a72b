#include "scheduler/turns.h"

#include <climits>
#include <deque>
#include <list>
#include <utility>

#include "scheduler/cost.h"

namespace ooc {
namespace {

class Turns {
 public:
  Turns(const Program& whole, std::span<const Errand> errands)
      : errands_(errands), flops_before_(1) {
    for (const Node& node : whole.nodes)
      flops_before_.push_back(flops_before_.back() + whole_effort(node).flops);
    for (int index = 0; index < std::ssize(errands); ++index) {
      const Errand& errand = errands[index];
      if (errand.kind == Errand::Kind::urgent) continue;
      errand.kind == Errand::Kind::gradient ? gradients_.push_back(index)
                                            : weights_.push_back(index);
      bytes_left_ += bytes_of(errand) * static_cast<double>(errand.op->counts.elements());
    }
    weights_.sort([&](int a, int b) { return errands[a].node < errands[b].node; });
  }

  void run() {
    int start = 0;
    for (const Errand& errand : errands_) {
      if (errand.kind != Errand::Kind::urgent) continue;
      fill_gap({std::exchange(start, errand.node), errand.node});
      while (!gradients_.empty() && gradients_.front() <= errand.after) send_gradient();
      while (!is_sent(errand)) send(errand);
    }
    gap_turn_ = next_turn_;
    while (!gradients_.empty()) {
      // Weights go between the gradients, so that a weight's tiles are fetched only once.
      const int ready = gradients_.size() > 1 ? errands_[gradients_[1]].node + 1 : INT_MAX;
      if (!send_weights(ready)) send_gradient();
    }
    for (const int index : weights_) {
      while (!is_sent(errands_[index])) send(errands_[index]);
    }
  }

 private:
  static double bytes_of(const Errand& errand) {
    return static_cast<double>(errand.op->sent_bytes(errand.op->message.bytes()));
  }
  static bool is_sent(const Errand& errand) {
    return std::ssize(errand.op->turns) == errand.op->counts.elements();
  }

  void send(const Errand& errand) {
    errand.op->turns.push_back(next_turn_++);
    if (errand.kind != Errand::Kind::urgent) bytes_left_ -= bytes_of(errand);
  }

  void send_gradient() {
    send(errands_[gradients_.front()]);
    if (is_sent(errands_[gradients_.front()])) gradients_.pop_front();
  }

  /// Whether the next message's gradient has gone long enough ago for its update to have run.
  [[nodiscard]] bool is_updated(const Errand& weights) const {
    constexpr int kTurnsToUpdate = 4;
    if (weights.after < 0) return true;
    const Exchange& gradient = *errands_[weights.after].op;
    const bool goes_in_step = gradient.collective == Collective::reduce_scatter &&
                              gradient.message == weights.op->message &&
                              gradient.counts == weights.op->counts;
    const std::size_t needed =
        goes_in_step ? weights.op->turns.size() : gradient.counts.elements() - 1;
    return needed < gradient.turns.size() &&
           gradient.turns[needed] < std::max(gap_turn_, next_turn_ - kTurnsToUpdate);
  }

  /// Sends a message of weights that no node from `node` on reads, if there is one.
  bool send_weights(int node) {
    for (auto next = weights_.begin(); next != weights_.end() && errands_[*next].node < node;
         ++next) {
      if (!is_updated(errands_[*next])) continue;
      send(errands_[*next]);
      if (is_sent(errands_[*next])) weights_.erase(next);
      return true;
    }
    return false;
  }

  /// Gives these nodes their share of the bytes that are left, from what is ready before them.
  void fill_gap(Range nodes) {
    const double flops_left = flops_before_.back() - flops_before_[nodes.begin];
    if (flops_left <= 0) return;
    const double goal =
        bytes_left_ * (flops_before_.back() - flops_before_[nodes.end]) / flops_left;
    gap_turn_ = next_turn_;
    while (bytes_left_ > goal) {
      if (send_weights(nodes.begin)) continue;
      if (gradients_.empty() || errands_[gradients_.front()].node >= nodes.begin) return;
      send_gradient();
    }
  }

  std::span<const Errand> errands_;
  std::vector<double> flops_before_;  // By node.
  std::deque<int> gradients_;
  std::list<int> weights_;
  double bytes_left_ = 0;
  int next_turn_ = 0;
  int gap_turn_ = 0;  // The first since the last urgent exchange.
};

}  // namespace

void assign_turns(const Program& whole, std::span<const Errand> errands) {
  Turns(whole, errands).run();
}

}  // namespace ooc
