#include "kernels/cuda/rehearsal_room.h"

#include <bit>

namespace ooc::kernels::cuda {

std::optional<RehearsalRoom::Placed> RehearsalRoom::place(const ConvolutionCall& call,
                                                          Scratch scratch, cudaStream_t stream) {
  constexpr Bytes kModulus = 256;  // What cudaMalloc aligns to.
  const std::array<const void*, 4> addresses{call.x.data(), call.w.data(), call.y.data(),
                                             scratch.data()};
  const std::array<Bytes, 4> lengths{call.x.box().bytes(), call.w.box().bytes(),
                                     call.y.box().bytes(), scratch.size()};
  std::array<Bytes, 4> alignments{};
  std::array<Bytes, 4> offsets{};
  Bytes end = 0;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    const Bytes rest = reinterpret_cast<std::uintptr_t>(addresses[i]) % kModulus;
    alignments[i] = std::countr_zero(rest);
    offsets[i] = align_up(end, kModulus) + rest;
    end = offsets[i] + lengths[i];
  }
  if (!seen_.emplace(sizes_of(call, scratch.size()), alignments).second) return {};

  if (end > bytes_) {
    memory_.reset();  // First, so that the two are never held at once.
    memory_ = try_allocate(end);
    was_denied_ = !memory_;
    bytes_ = was_denied_ ? 0 : end;
    if (was_denied_) throw RunError("the card has no room to try out a convolution");
  }
  auto* const first = static_cast<std::byte*>(memory_.get());
  OOC_CUDA(cudaMemsetAsync, first, 0, offsets[3], stream);
  const auto moved = [&](const View& view, std::size_t i) {
    return view.moved_to(reinterpret_cast<float*>(first + offsets[i]));
  };
  return Placed{{call.pass, call.rows, call.columns, moved(call.x, 0), moved(call.w, 1),
                 moved(call.y, 2), call.accumulates},
                {first + offsets[3], scratch.size()}};
}

}  // namespace ooc::kernels::cuda
