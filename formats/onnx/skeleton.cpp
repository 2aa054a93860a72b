#include "formats/onnx/skeleton.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>
#include <onnx/onnx_pb.h>

#include <functional>

namespace ooc::onnx_import {
namespace {

namespace io = google::protobuf::io;
using Wire = google::protobuf::internal::WireFormatLite;

class FileSource final : public io::CopyingInputStream {
 public:
  explicit FileSource(const platform::File& file) : file_(file), size_(file.size()) {}

  int Read(void* buffer, int size) override {
    const Bytes start = position_;
    const int count = Skip(size);
    file_.read(start, {static_cast<std::byte*>(buffer), static_cast<std::size_t>(count)});
    return count;
  }
  int Skip(int count) override {
    const Bytes skipped = std::min<Bytes>(count, size_ - position_);
    position_ += skipped;
    return static_cast<int>(skipped);
  }

 private:
  const platform::File& file_;
  Bytes size_;
  Bytes position_ = 0;
};

std::uint32_t tag_of(int number) { return Wire::MakeTag(number, Wire::WIRETYPE_LENGTH_DELIMITED); }

using Rewrite = std::function<std::optional<std::string>()>;

/// Copies the message up to the input's limit. In place of each field of this number it puts what
/// `rewrite` makes of the contents, which that must consume.
std::optional<std::string> copy_message(io::CodedInputStream& input, int number,
                                        const Rewrite& rewrite) {
  std::string copy;
  {
    io::StringOutputStream sink(&copy);
    io::CodedOutputStream output(&sink);
    while (input.BytesUntilLimit() > 0) {
      const std::uint32_t tag = input.ReadTag();
      if (tag != tag_of(number)) {
        if (!Wire::SkipField(&input, tag, &output)) return {};
        continue;
      }
      int length = 0;
      if (!input.ReadVarintSizeAsInt(&length) || length > input.BytesUntilLimit()) return {};
      const io::CodedInputStream::Limit outer = input.PushLimit(length);
      const std::optional<std::string> field = rewrite();
      if (!field) return {};
      input.PopLimit(outer);
      output.WriteString(*field);
    }
  }
  return copy;
}

std::optional<std::string> as_field(int number, const std::optional<std::string>& contents) {
  if (!contents) return {};
  return field_header(number, contents->size()) + *contents;
}

}  // namespace

std::string field_header(int number, Bytes contents) {
  std::string header;
  {
    io::StringOutputStream sink(&header);
    io::CodedOutputStream output(&sink);
    output.WriteTag(tag_of(number));
    output.WriteVarint64(contents);
  }
  return header;
}

std::optional<Skeleton> read_skeleton(const platform::File& file) {
  constexpr int kGraph = onnx::ModelProto::kGraphFieldNumber;
  constexpr int kInitializer = onnx::GraphProto::kInitializerFieldNumber;
  FileSource source(file);
  io::CopyingInputStreamAdaptor stream(&source);
  io::CodedInputStream input(&stream);
  static_cast<void>(input.PushLimit(static_cast<int>(file.size())));

  Skeleton skeleton;
  const Rewrite skip_elements = [&]() -> std::optional<std::string> {
    const int bytes = input.BytesUntilLimit();
    skeleton.places.back() = {static_cast<Bytes>(input.CurrentPosition()),
                              static_cast<Bytes>(bytes)};
    return input.Skip(bytes) ? std::optional(std::string()) : std::nullopt;
  };
  const Rewrite copy_initializer = [&] {
    skeleton.places.emplace_back();
    return as_field(kInitializer,
                    copy_message(input, onnx::TensorProto::kRawDataFieldNumber, skip_elements));
  };
  std::optional<std::string> model = copy_message(input, kGraph, [&] {
    return as_field(kGraph, copy_message(input, kInitializer, copy_initializer));
  });
  if (!model) return {};
  skeleton.model = *std::move(model);
  return skeleton;
}

}  // namespace ooc::onnx_import
