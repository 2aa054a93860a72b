#include "storage/safetensors.h"

#include <fmt/format.h>

#include <bit>
#include <nlohmann/json.hpp>
#include <utility>

#include "ooc/error.h"

namespace ooc {
namespace {

static_assert(std::endian::native == std::endian::little);

using Header = nlohmann::json;

constexpr Bytes kLengthBytes = sizeof(std::uint64_t);
constexpr Bytes kLongestHeader = 8 * kMiB;
constexpr const char* kMetadataKey = "__metadata__";

}  // namespace

TensorFile open_safetensors(const std::filesystem::path& path) {
  TensorFile result(path);
  const auto not_safetensors = [&] {
    return InputError(fmt::format(
        "{}: this is not a safetensors file, or it is damaged. In PyTorch, write one with "
        "safetensors.torch.save_file(model.state_dict(), path).",
        path.string()));
  };
  const Bytes file_bytes = result.file.size();
  std::uint64_t length = 0;
  if (file_bytes < kLengthBytes) throw not_safetensors();
  result.file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > std::min(kLongestHeader, file_bytes - kLengthBytes)) throw not_safetensors();
  std::string text(length, ' ');
  result.file.read(kLengthBytes, std::as_writable_bytes(std::span(text)));

  const Bytes data_start = kLengthBytes + length;
  try {
    const Header header = Header::parse(text);
    if (!header.is_object()) throw not_safetensors();
    for (const auto& item : header.items()) {
      if (item.key() == kMetadataKey) continue;
      const auto [begin, end] = item.value().at("data_offsets").get<std::pair<Bytes, Bytes>>();
      const StoredTensor tensor{item.value().at("dtype").get<std::string>(),
                                item.value().at("shape").get<Dims>(), data_start + begin};
      if (end > file_bytes - data_start) {
        throw InputError(fmt::format("{}: the file is cut short, and \"{}\" is missing from it.",
                                     path.string(), item.key()));
      }
      const double bytes = tensor.byte_size();
      if (begin > end || (bytes != 0 && bytes != static_cast<double>(end - begin))) {
        throw not_safetensors();
      }
      result.tensors[item.key()] = tensor;
    }
  } catch (const Header::exception&) {
    throw not_safetensors();
  }
  return result;
}

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path& path, StoredTensors tensors)
    : output_(path), tensors_(std::move(tensors)) {
  if (tensors_.contains(kMetadataKey)) {
    throw InputError(fmt::format(R"({}: safetensors allows no weight named "{}". Rename it.)",
                                 path.string(), kMetadataKey));
  }
  Header header{{kMetadataKey, {{"format", "pt"}}}};
  Bytes end = 0;
  for (const char* type : {kInt64, kFloat32}) {  // The wider type first keeps all aligned.
    for (auto& [name, tensor] : tensors_) {
      if (tensor.type != type) continue;
      tensor.offset = std::exchange(end, end + static_cast<Bytes>(tensor.byte_size()));
      header[name] = {
          {"dtype", type}, {"shape", tensor.dims}, {"data_offsets", {tensor.offset, end}}};
    }
  }
  std::string text = header.dump();
  text.resize(align_up(text.size(), kLengthBytes), ' ');
  const std::uint64_t length = text.size();
  for (auto& entry : tensors_) entry.second.offset += kLengthBytes + length;
  output_.file().write(0, std::as_bytes(std::span(&length, 1)));
  output_.file().write(kLengthBytes, std::as_bytes(std::span(text)));
}

}  // namespace ooc
