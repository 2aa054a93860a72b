#include "storage/frames.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace ooc {
namespace {

constexpr Bytes kFrameBlock = FramePool::kBlockBytes;

/// Calls visit(block, offset in it, part).
template <class Span, class Visit>
void for_each_block(const std::vector<FramePool::Block>& blocks, Bytes address, Span bytes,
                    const Visit& visit) {
  while (!bytes.empty()) {
    const Bytes count = std::min<Bytes>(bytes.size(), kFrameBlock - address % kFrameBlock);
    visit(blocks.at(address / kFrameBlock), address % kFrameBlock, bytes.first(count));
    address += count;
    bytes = bytes.subspan(count);
  }
}

bool is_in_file(const FramePool::Block& block) { return block.file != nullptr; }

}  // namespace

void FramePool::grow(std::size_t count) {
  const Bytes room = ram_limit_ - std::min<Bytes>(ram_limit_, ram_used_);
  const Bytes in_ram = std::min<Bytes>(count, room / kFrameBlock) * kFrameBlock;
  if (in_ram > 0) {
    std::byte* const start = pages_.emplace_back(in_ram).bytes().data();
    ram_used_ += in_ram;
    for (Bytes at = 0; at < in_ram; at += kFrameBlock) free_.push_back({start + at});
  }
  if (count * kFrameBlock == in_ram) return;
  // By a share of what there is, so that the files stay few.
  const Bytes on_disk =
      std::max(count * kFrameBlock - in_ram, align_up(disk_used_ / 8, kFrameBlock));
  SpillFile* const file = files_.emplace_back(SpillFile::create_in(spill_dir_, 0, on_disk)).get();
  disk_used_ += on_disk;
  for (Bytes at = 0; at < on_disk; at += kFrameBlock) free_.push_back({nullptr, file, at});
}

std::vector<FramePool::Block> FramePool::take(std::size_t count) {
  const std::lock_guard lock(mutex_);
  if (count > free_.size()) grow(count - free_.size());
  // NOLINTNEXTLINE(modernize-use-ranges): Clang 14 cannot compile the subrange that it returns.
  std::stable_partition(free_.begin(), free_.end(), is_in_file);
  std::vector<Block> blocks(free_.end() - static_cast<std::ptrdiff_t>(count), free_.end());
  free_.resize(free_.size() - count);
  return blocks;
}

void FramePool::give_back(std::span<const Block> blocks) {
  const std::lock_guard lock(mutex_);
  free_.insert(free_.end(), blocks.begin(), blocks.end());
}

bool FramePool::claim_ram(Bytes bytes) {
  const std::lock_guard lock(mutex_);
  if (ram_used_ + bytes > ram_limit_) return false;
  ram_used_ += bytes;
  return true;
}

void FramePool::release_ram(Bytes bytes) { ram_used_ -= bytes; }

void FramePool::lower_ram_limit(Bytes bytes) {
  const std::lock_guard lock(mutex_);
  ram_limit_ = std::min(ram_limit_, bytes);
}

Frame::Frame(std::shared_ptr<FramePool> pool, Bytes bytes)
    : pool_(std::move(pool)), blocks_(pool_->take(ceil_div(bytes, kFrameBlock))) {}

void Frame::read(Bytes address, std::span<std::byte> bytes) const {
  for_each_block(blocks_, address, bytes, [](const auto& block, Bytes offset, auto part) {
    if (is_in_file(block)) return block.file->read(block.address + offset, part);
    std::memcpy(part.data(), block.memory + offset, part.size());
  });
}

void Frame::write(Bytes address, std::span<const std::byte> bytes) const {
  for_each_block(blocks_, address, bytes, [](const auto& block, Bytes offset, auto part) {
    if (is_in_file(block)) return block.file->write(block.address + offset, part);
    std::memcpy(block.memory + offset, part.data(), part.size());
  });
}

Bytes Frame::disk_bytes() const { return std::ranges::count_if(blocks_, is_in_file) * kFrameBlock; }

}  // namespace ooc
