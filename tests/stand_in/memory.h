#pragma once

#include <set>
#include <span>

#include "tests/stand_in/control.h"
#include "tests/stand_in/races.h"

namespace ooc::stand_in {

/// As floats these are NaNs.
inline constexpr std::byte kPoison{0xff};

/// The cards' memory and the pinned ranges of the host's. An address on a card is mapped with no
/// permissions, so host code that touches it crashes; its bytes are kept elsewhere.
class Memory {
 public:
  Memory(const Settings& settings, Report& report);

  [[nodiscard]] Bytes free_bytes(int card) const { return free_bytes_.at(card); }

  /// Takes an eighth of the overhead, the first time that it is asked for `use`. False if the card
  /// lacks it.
  bool take_overhead(int card, const std::string& use);

  /// Loads a library's kernel for an operation of this many flops, unless it has been. False if the
  /// card lacks the room.
  bool load_kernel(int card, const std::string& algorithm, double flops,
                   std::span<const Access> operands);

  /// Null if the card lacks the room.
  void* allocate(int card, Bytes bytes);
  /// Returns what it covered.
  Access release(void* address);

  /// Where the bytes of a range on the card are kept, or null if nothing is computed. Throws Misuse
  /// unless it lies in one allocation of that card.
  [[nodiscard]] std::byte* resolve(int card, const Access& range, Bytes alignment = 1);
  [[nodiscard]] float* floats(int card, const Access& range, Bytes alignment = sizeof(float)) {
    return reinterpret_cast<float*>(resolve(card, range, alignment));
  }

  /// False if the host allows no more.
  bool pin(const Access& range);
  Access unpin(void* address);
  void require_pinned(const Access& range) const;

 private:
  struct Allocation {
    int card = 0;
    Access range;
    std::vector<std::byte> contents;
  };

  bool take(int card, Bytes bytes);

  const Settings& settings_;
  Report& report_;
  std::vector<Bytes> free_bytes_;
  std::set<std::pair<int, std::string>> overheads_;
  std::map<std::uintptr_t, Allocation, std::greater<>> allocations_;
  std::map<std::uintptr_t, Access, std::greater<>> pinned_;
  Bytes pinned_bytes_ = 0;
};

}  // namespace ooc::stand_in
