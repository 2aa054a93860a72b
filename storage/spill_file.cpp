#include "storage/spill_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <random>

#include "base/hints.h"
#include "base/text.h"
#include "ooc/error.h"
#include "storage/hdf5.h"

namespace ooc {
namespace {

namespace fs = std::filesystem;

constexpr Bytes kPage = 4096;

/// The length of the start of a transfer that can skip the staging buffer.
Bytes direct_bytes(Bytes offset, std::span<const std::byte> bytes) {
  const bool aligned = (offset | reinterpret_cast<std::uintptr_t>(bytes.data())) % kPage == 0;
  return aligned ? bytes.size() / kPage * kPage : 0;
}

/// The part of a transfer that one pass through a staging buffer can serve.
struct Staged {
  Staged(std::span<std::byte> buffer, Bytes offset, Bytes size)
      : start(offset / kPage * kPage),
        payload(buffer.subspan(offset - start, std::min(size, buffer.size() - (offset - start)))),
        pages(buffer.first(align_up(offset - start + payload.size(), kPage))) {}

  Bytes start;
  std::span<std::byte> payload;
  std::span<std::byte> pages;  // Whole pages around the payload, from `start` in the file.
};

constexpr std::string_view kSpillPrefix = "ooc-spill-";

/// A file has its name only while HDF5 lays it out, but a process can be killed in that moment.
void remove_orphans(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
    const std::string name = path.filename();
    if (!name.starts_with(kSpillPrefix) || !name.ends_with(".h5")) continue;
    int process = 0;
    const auto [end, error] = std::from_chars(&name[kSpillPrefix.size()], &name.back(), process);
    if (error == std::errc() && *end == '-' && process > 0 && !platform::process_exists(process))
      fs::remove(path, ignored);
  }
}

}  // namespace

SpillFile::Offsets SpillFile::create_datasets(const fs::path& path, Bytes home_bytes,
                                              Bytes tile_bytes) {
  const Hdf5Scope scope;
  const Hdf5Handle access = file_access();
  H5Pset_alignment(access.get(), 1, kPage);  // Everything, so that no metadata shares our pages.
  const Hdf5Handle file(H5Fcreate(path.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, access.get()));
  if (!file.valid()) {
    throw InputError(
        fmt::format("{}: cannot create the spill file here. Give a writable folder with {}.",
                    path.parent_path().string(), hint("spill_dir")));
  }
  const auto create = [&](const char* name, Bytes bytes) {
    const auto size = static_cast<std::int64_t>(std::max(bytes, kPage));
    return allocate_raw_dataset(file.get(), name, H5T_STD_U8LE, {size});
  };
  const Offsets offsets{create("homes", home_bytes), create("tiles", tile_bytes)};
  if (offsets.homes % kPage != 0 || offsets.tiles % kPage != 0 ||
      H5Fflush(file.get(), H5F_SCOPE_LOCAL) < 0) {
    fs::remove(path);
    throw RunError(fmt::format(
        "{}: cannot lay out a spill file of {} here. The disk may be full, or limit a file's size. "
        "Choose another with {}.",
        path.parent_path().string(), describe_bytes(home_bytes + tile_bytes), hint("spill_dir")));
  }
  return offsets;
}

SpillFile::SpillFile(const fs::path& path, Bytes home_bytes, Bytes tile_bytes, bool keep)
    : home_bytes_(home_bytes),
      all_bytes_(home_bytes + tile_bytes),
      offsets_(create_datasets(path, home_bytes, tile_bytes)),
      file_(platform::File::open_uncached(path)) {
  if (!keep) fs::remove(path);
  file_.reserve(std::max(offsets_.homes + home_bytes, offsets_.tiles + tile_bytes));
}

std::unique_ptr<SpillFile> SpillFile::create_in(const fs::path& folder, Bytes home_bytes,
                                                Bytes tile_bytes) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw InputError(fmt::format("{}: cannot create the spill folder: {}. Choose another with {}.",
                                 folder.string(), error.message(), hint("spill_dir")));
  }
  remove_orphans(folder);
  if (const Bytes free = free_disk_bytes(folder); free < home_bytes + tile_bytes) {
    throw InputError(
        fmt::format("{}: the spill file needs {}, but only {} is free. Choose another disk with "
                    "{}, or raise {}.",
                    folder.string(), describe_bytes(home_bytes + tile_bytes), describe_bytes(free),
                    hint("spill_dir"), hint("host_memory")));
  }
  const std::string name =
      fmt::format("{}{}-{:08x}.h5", kSpillPrefix, platform::process_id(), std::random_device()());
  return std::make_unique<SpillFile>(folder / name, home_bytes, tile_bytes);
}

void SpillFile::extend(const fs::path& folder, Bytes bytes) {
  if (bytes <= all_bytes_ + (second_ ? second_->all_bytes_ : 0)) return;
  second_ = create_in(folder, 0, bytes - all_bytes_);
}

template <class Span, class Visit>
void SpillFile::for_each_part(Bytes address, Span bytes, const Visit& visit) {
  const auto take = [&](Bytes begin, Bytes end, SpillFile& file, Bytes offset) {
    if (bytes.empty() || address >= end) return;
    const Span part = bytes.first(std::min<Bytes>(bytes.size(), end - address));
    visit(file, offset + address - begin, part);
    address += part.size();
    bytes = bytes.subspan(part.size());
  };
  take(0, home_bytes_, *this, offsets_.homes);
  take(home_bytes_, all_bytes_, *this, offsets_.tiles);
  if (second_)
    take(all_bytes_, all_bytes_ + second_->all_bytes_, *second_, second_->offsets_.tiles);
  if (!bytes.empty()) throw InternalError("a transfer passes the end of the spill file");
}

void SpillFile::read(Bytes address, std::span<std::byte> bytes) {
  for_each_part(address, bytes, std::mem_fn(&SpillFile::read_at));
}

void SpillFile::write(Bytes address, std::span<const std::byte> bytes) {
  for_each_part(address, bytes, std::mem_fn(&SpillFile::write_at));
}

void SpillFile::read_at(Bytes offset, std::span<std::byte> bytes) {
  Bytes done = direct_bytes(offset, bytes);
  file_.read(offset, bytes.first(done));
  while (done < bytes.size()) {
    const std::lock_guard lock(reads_.mutex);
    const Staged staged(reads_.pages.bytes(), offset + done, bytes.size() - done);
    file_.read(staged.start, staged.pages);
    std::ranges::copy(staged.payload, bytes.subspan(done).begin());
    done += staged.payload.size();
  }
}

void SpillFile::write_at(Bytes offset, std::span<const std::byte> bytes) {
  Bytes done = direct_bytes(offset, bytes);
  if (done > 0) file_.write(offset, bytes.first(done));
  while (done < bytes.size()) {
    const std::lock_guard lock(writes_.mutex);
    const Staged staged(writes_.pages.bytes(), offset + done, bytes.size() - done);
    const bool ragged_start = staged.start != offset + done;
    const bool ragged_end = (offset + done + staged.payload.size()) % kPage != 0;
    if (ragged_start) file_.read(staged.start, staged.pages.first(kPage));
    if (ragged_end && (!ragged_start || staged.pages.size() > kPage)) {
      file_.read(staged.start + staged.pages.size() - kPage, staged.pages.last(kPage));
    }
    std::ranges::copy(bytes.subspan(done, staged.payload.size()), staged.payload.begin());
    file_.write(staged.start, staged.pages);
    done += staged.payload.size();
  }
}

Bytes free_disk_bytes(const fs::path& folder) {
  std::error_code error;
  const fs::space_info space = fs::space(platform::nearest_existing(folder), error);
  return error ? 0 : space.available;
}

}  // namespace ooc
