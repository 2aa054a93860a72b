#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <span>

#include "base/bytes.h"
#include "platform/file.h"
#include "platform/system.h"

namespace ooc {

/// The disk tier: an HDF5 file with two contiguous, page-aligned datasets of bytes, "homes" and
/// "tiles", which together form one range of addresses. Traffic goes to their offsets by direct
/// I/O, past HDF5's lock and the page cache.
///
/// Threads may read and write at once, as long as no two write the same page.
class SpillFile {
 public:
  /// RAM for transfers that are not page-aligned.
  static constexpr Bytes kStagingBytes = 512 * kKiB;

  /// Creates the file and reserves its blocks. Both sizes are multiples of a page. Unless `keep`,
  /// the name is removed at once, so that not even a killed process leaves the file behind.
  SpillFile(const std::filesystem::path& path, Bytes home_bytes, Bytes tile_bytes,
            bool keep = false);

  /// In a folder, which is created if need be. Throws InputError if that cannot hold the file.
  static std::unique_ptr<SpillFile> create_in(const std::filesystem::path& folder, Bytes home_bytes,
                                              Bytes tile_bytes);

  /// Serves the addresses up to `bytes`, by a second file in `folder` if need be. That replaces any
  /// earlier second file, and its contents.
  void extend(const std::filesystem::path& folder, Bytes bytes);

  /// Fastest when the address and the buffer are page-aligned.
  void read(Bytes address, std::span<std::byte> bytes);
  void write(Bytes address, std::span<const std::byte> bytes);

 private:
  struct Offsets {
    Bytes homes = 0;
    Bytes tiles = 0;
  };
  struct Staging {
    std::mutex mutex;
    platform::Pages pages{kStagingBytes / 2};
  };

  static Offsets create_datasets(const std::filesystem::path& path, Bytes home_bytes,
                                 Bytes tile_bytes);
  /// Calls visit(file, offset in it, part) for the part of a transfer in each dataset.
  template <class Span, class Visit>
  void for_each_part(Bytes address, Span bytes, const Visit& visit);
  void read_at(Bytes offset, std::span<std::byte> bytes);
  void write_at(Bytes offset, std::span<const std::byte> bytes);

  Bytes home_bytes_;
  Bytes all_bytes_;
  std::unique_ptr<SpillFile> second_;
  Offsets offsets_;
  platform::File file_;
  Staging reads_;
  Staging writes_;
};

/// Free space on the disk that a folder is on, or would be on. 0 if unknown.
Bytes free_disk_bytes(const std::filesystem::path& folder);

}  // namespace ooc
