// Files, where the standard library is not enough. Only platform/ calls the operating system.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

namespace ooc::platform {

/// Positioned I/O, safe from several threads. Failures throw RunError with the path and the cause.
class File {
 public:
  /// Throws InputError.
  static File open_to_read(const std::filesystem::path& path);
  static File create(const std::filesystem::path& path);
  /// In a folder, which is created if need be. It is gone when it is closed, however that happens.
  static File create_nameless(const std::filesystem::path& folder);
  static File open_to_write(const std::filesystem::path& path);
  /// Holds a folder until the result is destroyed or the process ends, however that happens. Empty
  /// if another holds it. A file system with no locks always grants it.
  static std::optional<File> lock_folder(const std::filesystem::path& folder);
  /// Opens an existing file for I/O that stays out of the page cache. Offsets, sizes and buffers
  /// must be multiples of 4096. Where the file system refuses direct I/O, pages are dropped
  /// instead.
  static File open_uncached(const std::filesystem::path& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  [[nodiscard]] std::uint64_t size() const;
  void read(std::uint64_t offset, std::span<std::byte> bytes) const;
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;
  /// Takes the disk blocks now, so that no later write can find the disk full. A file system that
  /// cannot do that only gets the size.
  void reserve(std::uint64_t bytes) const;
  void sync() const;
  /// Whether its file system has locks.
  [[nodiscard]] bool supports_locks() const;

 private:
  File(int descriptor, std::filesystem::path path, bool drops_pages = false);
  [[noreturn]] void fail(const char* action, int code) const;

  int descriptor_;
  std::filesystem::path path_;
  bool drops_pages_;
};

/// A file that takes the place of `path` only at `commit`, whole and on the disk.
class ReplacementFile {
 public:
  explicit ReplacementFile(std::filesystem::path path);
  ReplacementFile(const ReplacementFile&) = delete;
  ReplacementFile& operator=(const ReplacementFile&) = delete;
  ~ReplacementFile();

  static std::filesystem::path temporary_of(std::filesystem::path path) {
    return path += ".partial";
  }

  /// For a process that is about to end at once: removes every file that is not committed, and
  /// holds up for ever any thread that would make or commit one.
  static void abandon_all();

  [[nodiscard]] const File& file() const { return file_; }
  /// Where it lies until then, for a library that must open it by name.
  [[nodiscard]] const std::filesystem::path& temporary() const { return temporary_; }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  File file_;
};

/// The path itself if it exists, or else the folder in which it would be made.
std::filesystem::path nearest_existing(const std::filesystem::path& path);

/// A number for the file system that the folder lies on, or would lie on.
std::uint64_t volume_of(const std::filesystem::path& folder);

/// Whether the folder's files lie in RAM, as on a tmpfs.
bool is_in_ram(const std::filesystem::path& folder);

/// Replaces the file only once the new one is whole. Throws RunError.
void replace_file(const std::filesystem::path& path, std::span<const char> content);
/// The same for a cache, which other processes may replace at the same time. The last one wins.
void replace_shared_file(const std::filesystem::path& path, std::span<const char> content);

/// The copy gets its name only once it is whole. Throws InputError or RunError.
void copy_whole(const std::filesystem::path& from, const std::filesystem::path& to);

struct StreamCloser {
  void operator()(std::FILE* stream) const;
};
using InputStream = std::unique_ptr<std::FILE, StreamCloser>;

/// For libraries that read from a FILE. Throws InputError.
InputStream open_stream(const std::filesystem::path& path);

}  // namespace ooc::platform
