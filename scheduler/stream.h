#pragma once

#include <array>
#include <cstdint>

namespace ooc {

/// Each stream runs its commands in order, and at the same time as the others.
enum class Stream : std::uint8_t { compute, upload, download, disk_read, disk_write, network };

/// Those that a process has on its own.
inline constexpr std::array kLocalStreams{Stream::compute, Stream::upload, Stream::download,
                                          Stream::disk_read, Stream::disk_write};
inline constexpr std::array kStreams{Stream::compute,   Stream::upload,     Stream::download,
                                     Stream::disk_read, Stream::disk_write, Stream::network};
inline constexpr std::size_t kDeviceStreamCount = 3;

/// The others are host threads.
constexpr bool is_device_stream(Stream stream) { return stream <= Stream::download; }

/// The others' commands are transfers of one tile between two tiers.
constexpr bool runs_tasks(Stream stream) {
  return stream == Stream::compute || stream == Stream::network;
}

/// Whether a transfer moves a tile towards the device.
constexpr bool is_load(Stream stream) {
  return stream == Stream::upload || stream == Stream::disk_read;
}

template <class T>
struct PerStream {
  std::array<T, kStreams.size()> values{};

  static constexpr PerStream all(T value) { return {{value, value, value, value, value, value}}; }
  constexpr T& operator[](Stream stream) { return values[static_cast<std::size_t>(stream)]; }
  constexpr const T& operator[](Stream stream) const {
    return values[static_cast<std::size_t>(stream)];
  }
};

}  // namespace ooc
