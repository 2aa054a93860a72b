#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <random>
#include <set>
#include <system_error>
#include <utility>
#include <vector>

#include "ooc/error.h"
#include "platform/file.h"

namespace ooc::platform {
namespace {

namespace fs = std::filesystem;

std::string describe(const char* action, const fs::path& path, int code) {
  return fmt::format("{}: cannot {}: {}.", path.string(), action,
                     std::generic_category().message(code));
}

void refuse_folder(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) throw InputError(describe("read it", path, EISDIR));
}

struct {
  std::mutex mutex;
  std::multiset<fs::path> paths;
} temporaries;

File create_temporary(const fs::path& path) {
  const std::lock_guard lock(temporaries.mutex);
  File file = File::create(path);
  temporaries.paths.insert(path);
  return file;
}

}  // namespace

File::File(int descriptor, fs::path path, bool drops_pages)
    : descriptor_(descriptor), path_(std::move(path)), drops_pages_(drops_pages) {}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      path_(std::move(other.path_)),
      drops_pages_(other.drops_pages_) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void File::fail(const char* action, int code) const {
  throw RunError(describe(action, path_, code));
}

File File::open_to_read(const fs::path& path) {
  refuse_folder(path);
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw InputError(describe("read it", path, errno));
  return {descriptor, path};
}

File File::create(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) throw RunError(describe("create it", path, errno));
  return {descriptor, path};
}

File File::create_nameless(const fs::path& folder) {
  std::error_code ignored;  // Creating the file names the trouble.
  fs::create_directories(folder, ignored);
  std::string path = folder / "ooc-sample-XXXXXX";
  const int descriptor = ::mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) throw RunError(describe("create it", path, errno));
  ::unlink(path.c_str());
  return {descriptor, path};
}

File File::open_to_write(const fs::path& path) {
  File file(::open(path.c_str(), O_WRONLY | O_CLOEXEC), path);
  if (file.descriptor_ < 0) file.fail("write to it", errno);
  return file;
}

std::optional<File> File::lock_folder(const fs::path& folder) {
  File file(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), folder);
  if (file.descriptor_ < 0) file.fail("open it", errno);
  if (::flock(file.descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return {};
  return file;
}

File File::open_uncached(const fs::path& path) {
  int descriptor = ::open(path.c_str(), O_RDWR | O_CLOEXEC | O_DIRECT);
  const bool refused = descriptor < 0 && errno == EINVAL;
  if (refused) descriptor = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) throw RunError(describe("open it", path, errno));
  return {descriptor, path, refused};
}

std::uint64_t File::size() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) fail("find its size", errno);
  return status.st_size;
}

void File::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::pread(descriptor_, bytes.data() + done, bytes.size() - done,
                                  static_cast<off_t>(offset + done));
    if (count == 0) throw RunError(path_.string() + ": it ends sooner than expected.");
    if (count < 0 && errno != EINTR) fail("read it", errno);
    if (count > 0) done += count;
  }
  if (drops_pages_) ::posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED);
}

void File::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data() + done, bytes.size() - done,
                                   static_cast<off_t>(offset + done));
    if (count == 0) fail("write to it", ENOSPC);
    if (count < 0 && errno != EINTR) fail("write to it", errno);
    if (count > 0) done += count;
  }
  if (drops_pages_) {
    sync();  // Only clean pages can be dropped.
    ::posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED);
  }
}

void File::reserve(std::uint64_t bytes) const {
  // Not posix_fallocate, whose emulation writes single bytes, which direct I/O refuses.
  while (::fallocate(descriptor_, 0, 0, static_cast<off_t>(bytes)) != 0) {
    if (errno == EINTR) continue;
    const bool is_unsupported = errno == EOPNOTSUPP || errno == ENOSYS || errno == EINVAL;
    if (is_unsupported &&
        (size() >= bytes || ::ftruncate(descriptor_, static_cast<off_t>(bytes)) == 0)) {
      return;
    }
    fail("reserve its space", errno);
  }
}

bool File::supports_locks() const {
  if (::flock(descriptor_, LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  ::flock(descriptor_, LOCK_UN);
  return true;
}

void File::sync() const {
  if (::fdatasync(descriptor_) != 0) fail("write it to the disk", errno);
}

ReplacementFile::ReplacementFile(fs::path path)
    : path_(std::move(path)),
      temporary_(temporary_of(path_)),
      file_(create_temporary(temporary_)) {}

ReplacementFile::~ReplacementFile() {
  const std::lock_guard lock(temporaries.mutex);
  ::unlink(temporary_.c_str());
  temporaries.paths.erase(temporaries.paths.find(temporary_));
}

void ReplacementFile::abandon_all() {
  temporaries.mutex.lock();
  for (const fs::path& path : temporaries.paths) ::unlink(path.c_str());
}

void ReplacementFile::commit() {
  file_.sync();
  if (const std::lock_guard lock(temporaries.mutex);
      ::rename(temporary_.c_str(), path_.c_str()) != 0) {
    throw RunError(describe("replace it", path_, errno));
  }
  // Makes the rename durable where the file system can. Either version is whole if it cannot.
  const int folder = ::open(fs::absolute(path_).parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  if (folder >= 0) {
    ::fsync(folder);
    ::close(folder);
  }
}

fs::path nearest_existing(const fs::path& path) {
  std::error_code ignored;
  fs::path found = fs::absolute(path, ignored);
  while (!fs::exists(found, ignored) && found.has_relative_path()) found = found.parent_path();
  return found;
}

std::uint64_t volume_of(const fs::path& folder) {
  struct stat status {};
  return ::stat(nearest_existing(folder).c_str(), &status) == 0 ? status.st_dev : 0;
}

bool is_in_ram(const fs::path& folder) {
  struct statfs system {};
  return ::statfs(nearest_existing(folder).c_str(), &system) == 0 &&
         (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

void replace_file(const fs::path& path, std::span<const char> content) {
  ReplacementFile file(path);
  file.file().write(0, std::as_bytes(content));
  file.commit();
}

void replace_shared_file(const fs::path& path, std::span<const char> content) {
  const fs::path own = fmt::format("{}.{:x}", path.string(), std::random_device()());
  replace_file(own, content);
  if (::rename(own.c_str(), path.c_str()) == 0) return;
  const int cause = errno;
  ::unlink(own.c_str());
  throw RunError(describe("replace it", path, cause));
}

void copy_whole(const fs::path& from, const fs::path& to) {
  constexpr std::uint64_t kPartBytes = 1U << 20U;
  const File source = File::open_to_read(from);
  const std::uint64_t size = source.size();
  ReplacementFile copy(to);
  std::vector<std::byte> part;
  for (std::uint64_t done = 0; done < size; done += part.size()) {
    part.resize(std::min(size - done, kPartBytes));
    source.read(done, part);
    copy.file().write(done, part);
  }
  copy.commit();
}

void StreamCloser::operator()(std::FILE* stream) const { static_cast<void>(std::fclose(stream)); }

InputStream open_stream(const fs::path& path) {
  refuse_folder(path);
  InputStream stream(std::fopen(path.c_str(), "rbe"));
  if (!stream) throw InputError(describe("read it", path, errno));
  return stream;
}

}  // namespace ooc::platform
