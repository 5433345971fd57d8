#include <algorithm>

#include "tests/seam/suite.h"

namespace varve {
namespace {

using namespace std::string_literals;

std::string text_of(const Mapping& mapping) {
  return {reinterpret_cast<const char*>(mapping.bytes().data()), mapping.bytes().size()};
}

TEST_P(EveryRuntime, MemoryIsZeroedAndAligned) {
  run([](Runtime& runtime) {
    EXPECT_TRUE(must(runtime.allocate(0))->bytes().empty());
    EXPECT_TRUE(fails_with(runtime.create_shared_memory(0), ErrorCode::invalid_input));
    for (const uint64_t size : {uint64_t{1}, uint64_t{5000}, 3 * kMiB + 1}) {
      const std::unique_ptr<Mapping> mappings[] = {must(runtime.allocate(size)),
                                                   must(runtime.create_shared_memory(size))};
      for (const auto& mapping : mappings) {
        EXPECT_EQ(reinterpret_cast<uintptr_t>(mapping->bytes().data()) % 4096, 0U);
        EXPECT_TRUE(text_of(*mapping) == std::string(size, '\0'));
        std::ranges::fill(mapping->bytes(), std::byte{1});
      }
    }
  });
}

TEST_P(EveryRuntime, AStampFollowsTheOpenFileAndAHoleHoldsOnlyZeros) {
  run([&](Runtime& runtime) {
    FileSystem& files = runtime.files();
    const auto accesses = std::make_shared<int>(0);
    files.observe([accesses] { ++*accesses; });
    const auto file = must(files.open(folder + "/a", OpenMode::write));
    must(file->write_at(0, bytes_of("ab")));
    must(file->resize(kGiB));
    EXPECT_EQ(file->skip_hole(1), 1U);
    EXPECT_GE(file->skip_hole(kMiB), kMiB);

    const FileStamp first = must(file->stamp());
    std::array<std::byte, 2> bytes{};
    must(file->read_at(0, bytes));
    EXPECT_EQ(*accesses, 2);
    EXPECT_TRUE(must(file->stamp()) == first && first.size == kGiB);
    runtime.sleep(briefly(runtime));
    must(file->write_at(2 * kMiB, bytes_of("c")));
    EXPECT_NE(must(file->stamp()).changed_unix_ns, first.changed_unix_ns);
    EXPECT_LE(file->skip_hole(kMiB), 2 * kMiB);

    must(write_file_atomically(files, folder + "/a", "other"));
    EXPECT_EQ(must(file->stamp()).inode, first.inode);
    EXPECT_NE(must(must(files.open(folder + "/a", OpenMode::read))->stamp()).inode, first.inode);
  });
}

TEST_P(EveryRuntime, TooMuchMemoryIsAnError) {
  run([](Runtime& runtime) {
    for (const uint64_t size : {uint64_t{1} << 60, ~uint64_t{0}}) {
      EXPECT_TRUE(fails_with(runtime.allocate(size), ErrorCode::out_of_memory));
      EXPECT_TRUE(fails_with(runtime.create_shared_memory(size), ErrorCode::out_of_memory));
    }
    const MemoryReading memory = runtime.read_memory();
    EXPECT_GT(memory.available_bytes, 0U);
    EXPECT_LE(memory.available_bytes, memory.total_bytes);
  });
}

TEST_P(EveryRuntime, FilesAreWrittenReadAndResized) {
  run([this](Runtime& runtime) {
    FileSystem& files = runtime.files();
    const std::string path = folder + "/file";
    auto file = must(files.open(path, OpenMode::write));
    EXPECT_EQ(file->path(), path);
    must(file->write_at(2, bytes_of("abcd")));
    must(file->resize(4));
    must(file->resize(6));
    must(file->sync());
    EXPECT_EQ(must(read_file(files, path, 100)), "\0\0ab\0\0"s);
    EXPECT_TRUE(fails_with(read_file(files, path, 5), ErrorCode::invalid_input, path));
    std::array<std::byte, 4> four = {};
    EXPECT_TRUE(fails_with(file->read_at(3, four), ErrorCode::io, path));

    EXPECT_TRUE(
        fails_with(must(files.open(path, OpenMode::read))->write_at(0, four), ErrorCode::io, path));
    EXPECT_EQ(must(must(files.open(path, OpenMode::write))->size()), 6U);
    EXPECT_EQ(must(must(files.open(path, OpenMode::replace))->size()), 0U);
  });
}

TEST_P(EveryRuntime, AMappingOutlivesItsFileAndItsName) {
  run([this](Runtime& runtime) {
    FileSystem& files = runtime.files();
    const std::string path = folder + "/file";
    EXPECT_TRUE(must(must(files.open(path, OpenMode::replace))->map())->bytes().empty());
    must(write_file_atomically(files, path, "old"));
    const auto mapping = must(must(files.open(path, OpenMode::read))->map());
    must(write_file_atomically(files, path, "newer"));
    EXPECT_EQ(must(read_file(files, path, 100)), "newer");
    must(files.remove(path));
    EXPECT_EQ(text_of(*mapping), "old");
  });
}

TEST_P(EveryRuntime, FileErrorsNameThePath) {
  run([this](Runtime& runtime) {
    FileSystem& files = runtime.files();
    const std::string gone = folder + "/gone";
    EXPECT_TRUE(fails_with(files.open(gone, OpenMode::read), ErrorCode::not_found, gone));
    EXPECT_TRUE(fails_with(files.open(gone + "/x", OpenMode::write), ErrorCode::not_found, gone));
    EXPECT_TRUE(fails_with(files.info(gone), ErrorCode::not_found, gone));
    EXPECT_TRUE(fails_with(files.list(gone), ErrorCode::not_found, gone));
    EXPECT_TRUE(fails_with(files.remove(gone), ErrorCode::not_found, gone));
    EXPECT_TRUE(fails_with(files.rename(gone, gone + "2"), ErrorCode::not_found, gone));
    EXPECT_TRUE(fails_with(files.free_bytes(gone), ErrorCode::not_found, gone));
    EXPECT_TRUE(
        fails_with(files.open(folder, OpenMode::read), ErrorCode::invalid_input, "directory"));
  });
}

TEST_P(EveryRuntime, DirectoriesAreMadeListedAndRemoved) {
  run([this](Runtime& runtime) {
    FileSystem& files = runtime.files();
    must(files.make_directories(folder + "/b/inner/"));
    must(files.make_directories(folder + "/b"));
    must(write_file_atomically(files, folder + "/c", "three"));
    must(write_file_atomically(files, folder + "/a", ""));
    EXPECT_TRUE(
        fails_with(files.make_directories(folder + "/c/inner"), ErrorCode::io, folder + "/c"));

    std::string listing;
    for (const FileInfo& entry : must(files.list(folder))) {
      listing += fmt::format("{}{} {}, ", entry.name, entry.is_directory ? "/" : "", entry.size);
    }
    EXPECT_EQ(listing, "a 0, b/ 0, c 5, ");
    EXPECT_LT(std::abs(must(files.info(folder + "/c")).modified_unix_ms - runtime.unix_time_ms()),
              600'000);
    EXPECT_GT(must(files.free_bytes(folder)), 0U);

    EXPECT_TRUE(fails_with(files.remove(folder + "/b"), ErrorCode::io));
    must(files.rename(folder + "/b", folder + "/d"));
    must(files.remove(folder + "/d/inner"));
    must(files.remove(folder + "/d"));
    EXPECT_EQ(must(files.list(folder)).size(), 2U);
  });
}

TEST_P(EveryRuntime, ALockLastsUntilTheFileIsClosed) {
  run([this](Runtime& runtime) {
    auto first = must(runtime.files().open(folder + "/lock", OpenMode::write));
    const auto second = must(runtime.files().open(folder + "/lock", OpenMode::write));
    must(first->lock());
    EXPECT_TRUE(fails_with(second->lock(), ErrorCode::in_use, folder));
    first.reset();
    must(second->lock());
  });
}

}  // namespace
}  // namespace varve
