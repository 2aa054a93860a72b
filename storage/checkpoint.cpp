// HDF5 only lays the file out and finds its datasets. Their bytes go straight to their offsets, so
// that a failure comes with the system's own reason.
#include "storage/checkpoint.h"

#include <fmt/format.h>
#include <zlib.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "base/file_names.h"
#include "base/hints.h"
#include "base/text.h"
#include "ooc/error.h"
#include "storage/hdf5.h"
#include "storage/safetensors.h"
#include "storage/spill_file.h"

namespace ooc {
namespace {

using Manifest = nlohmann::ordered_json;

constexpr int kCheckpointFormat = 1;
constexpr const char* kWeightsGroup = "weights";
constexpr const char* kOptimizerGroup = "optimizer";

std::uint32_t extend_checksum(std::uint32_t sum, std::span<const std::byte> bytes) {
  return crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// To HDF5, a slash in a name would start a group, and a lone dot means the group itself.
std::string dataset_path(std::string path, const std::string& name) {
  if (name == ".") return path + "/%2E";
  path += '/';
  for (const char letter : name) {
    path += letter == '/' || letter == '%' || letter == '\0' ? fmt::format("%{:02X}", int{letter})
                                                             : std::string{letter};
  }
  return path;
}

hid_t stored_type(const StoredTensor& tensor) {
  return tensor.type == kInt64 ? H5T_STD_I64LE : H5T_IEEE_F32LE;
}

/// Version 1.8 is the oldest whose own structures carry checksums.
Hdf5Handle create_checksummed(const std::filesystem::path& path) {
  const Hdf5Handle access = file_access();
  H5Pset_libver_bounds(access.get(), H5F_LIBVER_V18, H5F_LIBVER_V18);
  return Hdf5Handle(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access.get()));
}

class CheckpointReading {
 public:
  explicit CheckpointReading(const std::filesystem::path& path)
      : contents_(path), hdf5_(H5Fopen(path.c_str(), H5F_ACC_RDONLY, file_access().get())) {
    if (!hdf5_.valid()) fail("HDF5 cannot open it, as when it is cut short");
  }

  [[nodiscard]] Fields read_manifest() const {
    const auto checksums = read_checksums();
    const auto text = read_list<char>("manifest", H5T_STD_U8LE);
    if (extend_checksum(0, std::as_bytes(std::span(text))) != checksums.front())
      fail("its manifest fails its checksum");
    const Manifest manifest = Manifest::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!manifest.is_object()) fail("its manifest is not a JSON object");
    Fields fields = Fields::of_json(manifest, contents_.path.string());
    if (const auto format = fields.unsigned_integer("format", 0); format != kCheckpointFormat) {
      fields.fail(fmt::format(
          "this checkpoint has format {}, but this version of ooc reads {}. Use a newer ooc.",
          format, kCheckpointFormat));
    }
    return fields;
  }

  Checkpoint read() && {
    const Fields fields = read_manifest();
    const auto checksums = read_checksums();
    const std::vector<Fields> entries = fields.objects("tensors");
    if (entries.size() + 1 != checksums.size()) fail("it lacks checksums");
    std::vector<std::string> optimizer;
    for (std::size_t index = 0; index < entries.size(); ++index) {
      add_tensor(entries[index], checksums[index + 1]);
      if (entries[index].text("group") == kOptimizerGroup)
        optimizer.push_back(entries[index].text("name"));
    }
    return {std::move(contents_), std::move(optimizer), fields.object("progress")};
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(fmt::format(
        "{}: this checkpoint is damaged, or is none: {}. Restore a copy, or start a new run from "
        "saved weights with {}.",
        contents_.path.string(), cause, hint("weights")));
  }

  /// Of a contiguous dataset that lies within the file. The type's name is left empty.
  [[nodiscard]] StoredTensor locate(const std::string& path, hid_t type) const {
    const Hdf5Handle dataset(H5Dopen2(hdf5_.get(), path.c_str(), H5P_DEFAULT));
    if (!dataset.valid()) fail(fmt::format("\"{}\" is missing or unreadable", path));
    StoredTensor tensor{{}, dims_of(dataset.get()), H5Dget_offset(dataset.get())};
    auto end = static_cast<double>(H5Tget_size(type));
    for (const std::int64_t size : tensor.dims)
      end *= static_cast<double>(static_cast<hsize_t>(size));
    const bool has_type = H5Tequal(Hdf5Handle(H5Dget_type(dataset.get())).get(), type) > 0;
    if (!has_type || end == 0 ||
        end + static_cast<double>(tensor.offset) > static_cast<double>(contents_.file.size())) {
      fail(fmt::format("\"{}\" is compressed, cut short or of another type", path));
    }
    return tensor;
  }

  template <class T>
  [[nodiscard]] std::vector<T> read_list(const std::string& name, hid_t type) const {
    constexpr std::int64_t kLongestList = 256 * kMiB;
    const StoredTensor list = locate(name, type);
    if (list.dims.size() != 1 || list.dims.front() > kLongestList)
      fail(fmt::format("\"{}\" has the wrong shape", name));
    std::vector<T> values(list.dims.front());
    contents_.file.read(list.offset, std::as_writable_bytes(std::span(values)));
    return values;
  }

  [[nodiscard]] std::vector<std::uint32_t> read_checksums() const {
    return read_list<std::uint32_t>("checksums", H5T_STD_U32LE);
  }

  void add_tensor(const Fields& entry, std::uint32_t checksum) {
    const std::string name = entry.text("name");
    const std::string type = entry.choice("type", {kFloat32, kInt64}) == 0 ? kFloat32 : kInt64;
    StoredTensor tensor = locate(dataset_path(entry.text("group"), name), stored_type({type}));
    tensor.type = type;
    const auto size = static_cast<Bytes>(tensor.byte_size());
    std::vector<std::byte> buffer(std::min(size, 512 * kKiB));
    std::uint32_t found = 0;
    for (Bytes done = 0; done < size; done += buffer.size()) {
      buffer.resize(std::min(buffer.size(), size - done));
      contents_.file.read(tensor.offset + done, buffer);
      found = extend_checksum(found, buffer);
    }
    if (found != checksum) fail(fmt::format("\"{}\" fails its checksum", name));
    contents_.tensors[name] = std::move(tensor);
  }

  TensorFile contents_;
  Hdf5Handle hdf5_;
};

}  // namespace

Checkpoint open_checkpoint(const std::filesystem::path& path) {
  const Hdf5Scope scope;
  return CheckpointReading(path).read();
}

Fields read_checkpoint_progress(const std::filesystem::path& path) {
  const Hdf5Scope scope;
  return CheckpointReading(path).read_manifest().object("progress");
}

TensorFile open_weights(const std::filesystem::path& path) {
  if (names_onnx(path)) {
    throw InputError(
        path.string() +
        R"(: weights come from a safetensors file or a checkpoint. To use those of an ONNX file, make it the graph's "model".)");
  }
  if (const Hdf5Scope scope; !names_hdf5(path) && H5Fis_hdf5(path.c_str()) <= 0)
    return open_safetensors(path);
  Checkpoint checkpoint = open_checkpoint(path);
  for (const std::string& name : checkpoint.optimizer) checkpoint.contents.tensors.erase(name);
  return std::move(checkpoint.contents);
}

CheckpointWriter::CheckpointWriter(const std::filesystem::path& path, const StoredTensors& weights,
                                   const StoredTensors& optimizer, const Manifest& progress)
    : output_(path), checksums_(1 + weights.size() + optimizer.size()) {
  const std::array groups{std::pair(kWeightsGroup, &weights),
                          std::pair(kOptimizerGroup, &optimizer)};
  Manifest manifest{
      {"format", kCheckpointFormat}, {"progress", progress}, {"tensors", Manifest::array()}};
  Bytes needed = 64 * kKiB;
  for (const auto& [group, tensors] : groups) {
    for (const auto& [name, tensor] : *tensors) {
      manifest["tensors"].push_back({{"group", group}, {"name", name}, {"type", tensor.type}});
      needed += static_cast<Bytes>(tensor.byte_size()) + kKiB;
    }
  }
  const std::string text = manifest.dump();
  needed += text.size();
  if (const Bytes free = free_disk_bytes(output_.temporary()); free < needed) {
    throw RunError(fmt::format("{}: the disk is full: a checkpoint needs {}, and {} is free.",
                               path.string(), describe_bytes(needed), describe_bytes(free)));
  }
  Place manifest_place;
  {
    const Hdf5Scope scope;
    const Hdf5Handle file = create_checksummed(output_.temporary());
    bool is_whole = true;
    const auto allocate = [&](const std::string& name, hid_t type, const Dims& dims) {
      const Bytes offset = allocate_raw_dataset(file.get(), name, type, dims);
      is_whole = is_whole && offset != HADDR_UNDEF;
      return offset;
    };
    checksums_offset_ = allocate("checksums", H5T_STD_U32LE, {std::ssize(checksums_)});
    manifest_place.next = allocate("manifest", H5T_STD_U8LE, {std::ssize(text)});
    for (const auto& [group, tensors] : groups) {
      const Hdf5Handle made(H5Gcreate2(file.get(), group, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
      for (const auto& [name, tensor] : *tensors) {
        const Place place{places_.size() + 1,
                          allocate(dataset_path(group, name), stored_type(tensor), tensor.dims)};
        places_[name] = place;
      }
    }
    if (!is_whole || H5Fflush(file.get(), H5F_SCOPE_LOCAL) < 0) {
      throw RunError(
          fmt::format("{}: cannot lay out a checkpoint of {}. The disk may be full, failing, or "
                      "limit a file's size.",
                      path.string(), describe_bytes(needed)));
    }
  }
  append(manifest_place, std::as_bytes(std::span(text)));
}

void CheckpointWriter::append(Place& place, std::span<const std::byte> bytes) {
  output_.file().write(place.next, bytes);
  place.next += bytes.size();
  checksums_[place.index] = extend_checksum(checksums_[place.index], bytes);
}

void CheckpointWriter::write(const std::string& name, std::span<const std::byte> bytes) {
  append(places_.at(name), bytes);
}

void CheckpointWriter::commit() {
  output_.file().write(checksums_offset_, std::as_bytes(std::span(checksums_)));
  // HDF5 writes once more as it closes the file, and a failure there would go unseen.
  if (const Hdf5Scope scope;
      !Hdf5Handle(H5Fopen(output_.temporary().c_str(), H5F_ACC_RDONLY, file_access().get()))
           .valid()) {
    throw RunError(output_.temporary().string() +
                   ": it cannot be read back. The disk may be full or failing.");
  }
  output_.commit();
}

}  // namespace ooc
