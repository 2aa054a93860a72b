// Room for what forward passes save, for any number of calls at once: RAM up to a limit, and then
// spill files. It goes in equal blocks, so frames of any size reuse each other's.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "storage/spill_file.h"

namespace ooc {

/// Any thread may use it.
class FramePool {
 public:
  static constexpr Bytes kBlockBytes = kMiB;

  /// In RAM, or else in a file.
  struct Block {
    std::byte* memory = nullptr;
    SpillFile* file = nullptr;
    Bytes address = 0;
  };

  FramePool(Bytes ram_bytes, std::filesystem::path spill_dir)
      : ram_limit_(ram_bytes), spill_dir_(std::move(spill_dir)) {}

  /// Those in RAM come last. Throws InputError if the disk has no room.
  std::vector<Block> take(std::size_t count);
  void give_back(std::span<const Block> blocks);

  /// Counts memory of the caller's against the limit, if it has room for that.
  bool claim_ram(Bytes bytes);
  void release_ram(Bytes bytes);
  void lower_ram_limit(Bytes bytes);

  /// What has been taken of each tier.
  [[nodiscard]] Bytes ram_bytes() const { return ram_used_; }
  [[nodiscard]] Bytes disk_bytes() const { return disk_used_; }

 private:
  void grow(std::size_t count);

  std::mutex mutex_;
  Bytes ram_limit_;
  std::atomic<Bytes> ram_used_ = 0;
  std::atomic<Bytes> disk_used_ = 0;
  std::filesystem::path spill_dir_;
  std::deque<platform::Pages> pages_;
  std::vector<std::unique_ptr<SpillFile>> files_;
  std::vector<Block> free_;
};

/// One range of addresses, whose end is in RAM first. It starts with any contents.
class Frame {
 public:
  Frame(std::shared_ptr<FramePool> pool, Bytes bytes);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() { pool_->give_back(blocks_); }

  void read(Bytes address, std::span<std::byte> bytes) const;
  void write(Bytes address, std::span<const std::byte> bytes) const;

  [[nodiscard]] Bytes disk_bytes() const;

 private:
  std::shared_ptr<FramePool> pool_;
  std::vector<FramePool::Block> blocks_;
};

}  // namespace ooc
