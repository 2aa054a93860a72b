#include "tests/stand_in/memory.h"

#include <sys/mman.h>

#include <cmath>

#include "tests/stand_in/misuse.h"

namespace ooc::stand_in {
namespace {

/// The driver hands out memory in pages of this size.
constexpr Bytes kCardPageBytes = 2 * kMiB;

}  // namespace

Memory::Memory(const Settings& settings, Report& report) : settings_(settings), report_(report) {
  for (const CardModel& card : settings.cards) free_bytes_.push_back(card.free_bytes);
}

bool Memory::take(int card, Bytes bytes) {
  if (bytes > free_bytes_.at(card)) {
    ++report_.failed_allocations;
    return false;
  }
  free_bytes_[card] -= bytes;
  report_.least_free_bytes = std::min(report_.least_free_bytes, free_bytes_[card]);
  return true;
}

bool Memory::take_overhead(int card, const std::string& use) {
  if (overheads_.contains({card, use})) return true;
  return take(card, settings_.overhead_bytes / 8) && overheads_.emplace(card, use).second;
}

bool Memory::load_kernel(int card, const std::string& algorithm, double flops,
                         std::span<const Access> operands) {
  const int size_class = std::ilogb(flops) / 4;
  if (size_class < 5) return true;
  std::string kernel = algorithm + " " + std::to_string(size_class);
  for (const Access& operand : operands) kernel += operand.begin() % 256 == 0 ? " wide" : " narrow";
  if (overheads_.contains({card, kernel})) return true;
  if (!take(card, settings_.library_kernel_bytes)) return false;
  ++report_.counts["library kernel loaded"];
  return overheads_.emplace(card, kernel).second;
}

void* Memory::allocate(int card, Bytes bytes) {
  require(bytes > 0, "an allocation of nothing");
  if (!take(card, align_up(bytes, kCardPageBytes))) return nullptr;
  void* const address = ::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const Access range{address, bytes, true};
  allocations_[range.begin()] = {card, range, std::vector(settings_.computes ? bytes : 0, kPoison)};
  ++report_.live_objects;
  return address;
}

Access Memory::release(void* address) {
  const auto node = allocations_.extract(Access{address}.begin());
  require(!node.empty(), "not the start of an allocation");
  const Access range = node.mapped().range;
  ::munmap(address, range.bytes);
  free_bytes_[node.mapped().card] += align_up(range.bytes, kCardPageBytes);
  --report_.live_objects;
  return range;
}

std::byte* Memory::resolve(int card, const Access& range, Bytes alignment) {
  const auto found = allocations_.lower_bound(range.begin());
  require(found != allocations_.end() && range.end() <= found->second.range.end(),
          "a range that is not inside one allocation on the card");
  require(found->second.card == card, "another card's memory");
  require(range.begin() % alignment == 0, "a misaligned address");
  return settings_.computes ? found->second.contents.data() + (range.begin() - found->first)
                            : nullptr;
}

bool Memory::pin(const Access& range) {
  require(range.first != nullptr && range.bytes > 0, "pinning nothing");
  for (const auto& entry : pinned_) require(!entry.second.overlaps(range), "already pinned");
  if (pinned_bytes_ + range.bytes > settings_.pinnable_bytes) return false;
  pinned_bytes_ += range.bytes;
  pinned_[range.begin()] = range;
  ++report_.live_objects;
  return true;
}

Access Memory::unpin(void* address) {
  const auto node = pinned_.extract(Access{address}.begin());
  require(!node.empty(), "not the start of a pinned range");
  pinned_bytes_ -= node.mapped().bytes;
  --report_.live_objects;
  return node.mapped();
}

void Memory::require_pinned(const Access& range) const {
  const auto found = pinned_.lower_bound(range.begin());
  require(found != pinned_.end() && range.end() <= found->second.end(),
          "an asynchronous copy of host memory that is not pinned");
}

}  // namespace ooc::stand_in
