// The spill file and weight files.
#include <gmock/gmock.h>

#include <cstring>

#include "base/random.h"
#include "ooc/error.h"
#include "storage/hdf5.h"
#include "storage/safetensors.h"
#include "storage/spill_file.h"
#include "tests/support/files.h"

namespace ooc::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

TEST(SpillFile, AnyTransferLeavesItsNeighboursAloneAndHdf5ReadsTheResult) {
  constexpr Bytes kHalf = kMiB;
  const TemporaryFolder folder;
  std::vector<std::byte> expected(2 * kHalf);
  {
    SpillFile file(folder / "spill.h5", kHalf, kHalf, /*keep=*/true);
    const platform::Pages buffer(kHalf + 4096);
    for (std::uint64_t round = 0; round < 200; ++round) {
      const Random random(round);
      const Bytes unit = round % 3 == 0 ? 4096 : 1;
      const Bytes start = random.bits(0) % kHalf / unit * unit;
      const Bytes size =
          1 + random.bits(1) % std::min(kHalf - start, round % 2 == 0 ? kHalf : 6000);
      const Bytes address = random.bits(2) % 2 * kHalf + start;
      const std::span bytes = buffer.bytes().subspan(round % 5 == 0 ? 12 : 0, size);
      file.read(address, bytes);
      ASSERT_EQ(std::memcmp(bytes.data(), &expected[address], size), 0) << round;
      for (Bytes i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(random.bits(i));
      file.write(address, bytes);
      std::ranges::copy(bytes, &expected[address]);
    }
  }
  const Hdf5Handle file(H5Fopen((folder / "spill.h5").c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
  std::vector<std::byte> found(2 * kHalf);
  for (const auto& [name, start] : {std::pair("homes", Bytes{0}), std::pair("tiles", kHalf)}) {
    const Hdf5Handle dataset(H5Dopen2(file.get(), name, H5P_DEFAULT));
    ASSERT_GE(
        H5Dread(dataset.get(), H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, &found[start]), 0);
  }
  EXPECT_TRUE(found == expected);
}

TEST(SpillFile, HasNoNameThatCouldOutliveIt) {
  const TemporaryFolder folder;
  const auto file = SpillFile::create_in(folder / "new", kMiB, kMiB);
  EXPECT_TRUE(fs::is_empty(folder / "new"));
}

TEST(SpillFile, RefusesAFolderThatCannotHoldIt) {
  const TemporaryFolder folder;
  write_text(folder / "file", "");
  EXPECT_THAT(input_error_of([&] { SpillFile::create_in(folder / "file", 0, kMiB); }),
              HasSubstr("Options::spill_dir"));
  EXPECT_THAT(input_error_of([&] { SpillFile::create_in(folder.path(), 0, kGiB * kMiB); }),
              HasSubstr("is free"));
}

void write_weights(const fs::path& path, float value, bool commit) {
  SafetensorsWriter writer(path, {{"a", {kFloat32, {3}}}, {"count", {kInt64, {}}}});
  std::vector<float> values{value, 2};
  std::vector<std::int64_t> count{7};
  writer.write("a", 0, std::span(values));
  writer.write("a", 2, std::span(values).first(1));
  writer.write("count", 0, std::span(count));
  if (commit) writer.commit();
}

TEST(Safetensors, WritesTheDocumentedLayout) {
  const TemporaryFolder folder;
  write_weights(folder / "w", 1, true);
  const std::string header =
      R"({"__metadata__":{"format":"pt"},"a":{"data_offsets":[8,20],"dtype":"F32","shape":[3]},)"
      R"("count":{"data_offsets":[0,8],"dtype":"I64","shape":[]}}  )";
  using namespace std::string_literals;
  EXPECT_EQ(read_text(folder / "w"), "\x90\0\0\0\0\0\0\0"s + header + "\7\0\0\0\0\0\0\0"s +
                                         "\0\0\x80\x3f\0\0\0\x40\0\0\x80\x3f"s);
}

TEST(Safetensors, AnUnfinishedWriteKeepsTheEarlierFile) {
  const TemporaryFolder folder;
  write_weights(folder / "w", 1, true);
  write_weights(folder / "w", 5, false);
  std::vector<float> values(2);
  open_safetensors(folder / "w").read("a", 1, std::span(values));
  EXPECT_THAT(values, testing::ElementsAre(2, 1));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(Safetensors, RefusesEveryTruncation) {
  const TemporaryFolder folder;
  write_weights(folder / "w", 1, true);
  const std::string whole = read_text(folder / "w");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    write_text(folder / "cut", whole.substr(0, size));
    EXPECT_THROW(open_safetensors(folder / "cut"), InputError) << size;
  }
}

}  // namespace
}  // namespace ooc::test
