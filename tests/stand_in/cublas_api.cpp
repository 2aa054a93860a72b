// cuBLAS, with the product done by the reference BLAS, which is column-major too.
#include <cublas_v2.h>
#include <fmt/format.h>

#include "tests/stand_in/machine.h"

// NOLINTNEXTLINE(readability-identifier-naming): Fortran's name, with the two strings' lengths
// last.
// NOLINTNEXTLINE(readability-identifier-naming): Fortran's name.
extern "C" void sgemm_(const char*, const char*, const int*, const int*, const int*, const float*,
                       const float*, const int*, const float*, const int*, const float*, float*,
                       const int*, std::size_t, std::size_t);

namespace ooc::stand_in {
namespace {

template <class Body>
cublasStatus_t cublas_call(const char* name, CallKind kind, const Body& body) {
  return library_call(name, kind, CUBLAS_STATUS_EXECUTION_FAILED, body);
}

/// A column-major matrix that is `rows` by `columns` after `form`.
Access matrix_at(const float* data, cublasOperation_t form, int rows, int columns, int leading) {
  if (form != CUBLAS_OP_N) std::swap(rows, columns);
  require(rows > 0 && columns > 0, "an empty matrix");
  require(leading >= rows, "a leading dimension below the rows");
  return {data, sizeof(float) * (static_cast<Bytes>(columns - 1) * leading + rows)};
}

std::vector<float> as_read(const float* values, const Access& range, bool tf32) {
  std::vector<float> copy(values, values + range.bytes / sizeof(float));
  if (tf32) std::ranges::transform(copy, copy.begin(), as_tf32);
  return copy;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return cublas_call(__func__, CallKind::work, [&](Machine& machine) {
    if (!machine.memory.take_overhead(Machine::current_card(), "cuBLAS"))
      return CUBLAS_STATUS_ALLOC_FAILED;
    machine.cublas.create(handle, {Machine::current_card()});
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return cublas_call(__func__, CallKind::release, [&](Machine& machine) {
    machine.cublas.destroy(handle);
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return cublas_call(__func__, CallKind::work, [&](Machine& machine) {
    machine.cublas.at(handle).stream = stream;
    machine.cublas.at(handle).workspace = {};
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return cublas_call(__func__, CallKind::work, [&](Machine& machine) {
    machine.cublas.at(handle).allows_tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  return cublas_call(__func__, CallKind::work, [&](Machine& machine) {
    machine.cublas.at(handle).workspace = {workspace, bytes, true};
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t form_a,
                           cublasOperation_t form_b, int m, int n, int k, const float* alpha,
                           const float* a, int lda, const float* b, int ldb, const float* beta,
                           float* c, int ldc) {
  return cublas_call(__func__, CallKind::work, [&](Machine& machine) {
    const Handle state = machine.cublas.at(handle);
    require(state.workspace.bytes >= 16 * kKiB, "a workspace under 16 KiB, so allocation may fail");
    std::array ranges{matrix_at(a, form_a, m, k, lda), matrix_at(b, form_b, k, n, ldb),
                      matrix_at(c, CUBLAS_OP_N, m, n, ldc), state.workspace};
    ranges[2].writes = true;
    require_writes_apart(ranges);
    const float* const left = machine.memory.floats(state.card, ranges[0]);
    const float* const right = machine.memory.floats(state.card, ranges[1]);
    float* const result = machine.memory.floats(state.card, ranges[2]);
    std::byte* const workspace = machine.memory.resolve(state.card, state.workspace, 256);
    if (!machine.memory.take_overhead(state.card, "sgemm")) return CUBLAS_STATUS_ALLOC_FAILED;
    if (!machine.memory.load_kernel(
            state.card, fmt::format("sgemm {} {}", form_a == CUBLAS_OP_N, form_b == CUBLAS_OP_N),
            2.0 * m * n * k, ranges)) {
      return CUBLAS_STATUS_EXECUTION_FAILED;
    }
    const bool tf32 = state.allows_tf32 && machine.card().architecture >= 80;
    const double seconds = 2.0 * m * n * k / (0.7 * machine.peak_flops());
    machine.launch(state.stream, seconds, ranges, [=, scale = *alpha, kept = *beta] {
      sgemm_(form_a == CUBLAS_OP_N ? "N" : "T", form_b == CUBLAS_OP_N ? "N" : "T", &m, &n, &k,
             &scale, as_read(left, ranges[0], tf32).data(), &lda,
             as_read(right, ranges[1], tf32).data(), &ldb, &kept, result, &ldc, 1, 1);
      std::fill_n(workspace, state.workspace.bytes, kPoison);
    });
    return CUBLAS_STATUS_SUCCESS;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace ooc::stand_in
