#include <algorithm>

#include "engine/seam/conformance/rig.h"

namespace varve::conformance {
namespace {

using ops::Copy;

void describes_itself(Rig& rig) {
  const DeviceInfo& info = rig.device().info();
  expect(!info.name.empty(), "the device has no name");
  expect(info.is_cpu == (rig.subject().request.kind == DeviceKind::cpu), "is_cpu is wrong");
  const MemoryReading memory = need(rig.device().read_memory());
  expect(memory.available_bytes > 0 && memory.available_bytes <= memory.total_bytes,
         fmt::format("{} of {} bytes are available", memory.available_bytes, memory.total_bytes));
}

void buffers_are_aligned(Rig& rig) {
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::pinned}) {
    for (const uint64_t bytes : {1, 100, 4096, 1'000'001}) {
      const Out<std::byte> region = rig.allocate(kind, bytes);
      expect(region.count == bytes, fmt::format("asked for {} bytes, got {}", bytes, region.count));
      expect(reinterpret_cast<uintptr_t>(region.data) % 256 == 0, "a buffer is not aligned");
    }
  }
}

void copies_at_any_offset(Rig& rig) {
  Lane& lane = rig.lane();
  for (const uint64_t bytes : {1, 3, 256, 4099, 3'000'001}) {
    const Out<std::byte> source = rig.pinned(pattern(bytes, 1));
    const Out<std::byte> first = rig.allocate(MemoryKind::device, bytes + 1).slice(1, bytes);
    const Out<std::byte> second = rig.allocate(MemoryKind::device, bytes + 7).slice(7, bytes);
    const Out<std::byte> staged = rig.allocate(MemoryKind::pinned, bytes);
    std::vector<std::byte> expected = pattern(bytes + 4, 2);
    const Out<std::byte> target = rig.pinned(expected);
    lane.submit({Copy{source, first}, Copy{first, second}, Copy{second, staged},
                 Copy{staged, target.slice(2, bytes)}});
    need(lane.finish());
    std::ranges::copy(pattern(bytes, 1), expected.begin() + 2);
    expect(rig.read(target) == expected, fmt::format("a copy of {} bytes went wrong", bytes));
  }
}

void zeroes_only_its_region(Rig& rig) {
  std::vector<std::byte> expected = pattern(10'000, 1);
  const Out<std::byte> host = rig.pinned(expected);
  const Out<std::byte> memory = rig.allocate(MemoryKind::device, host.count);
  Lane& lane = rig.lane();
  lane.submit({Copy{host, memory}, ops::Zero{memory.slice(3, 5001)}, Copy{memory, host},
               ops::Zero{host.slice(9000, 7)}});
  need(lane.finish());
  std::fill_n(expected.begin() + 3, 5001, std::byte{0});
  std::fill_n(expected.begin() + 9000, 7, std::byte{0});
  expect(rig.read(host) == expected, "the wrong bytes are zero");
}

void survives_a_refused_allocation(Rig& rig) {
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::pinned}) {
    const auto refused = rig.device().allocate(kind, uint64_t{1} << 50, "check");
    expect_error(refused.status(), ErrorCode::out_of_memory);
  }
  zeroes_only_its_region(rig);
}

// Copies `source` to the device's memory and from there to the host.
std::vector<std::byte> fetch(Rig& rig, In<std::byte> source) {
  const Out<std::byte> memory = rig.allocate(MemoryKind::device, source.count);
  const Out<std::byte> host = rig.allocate(MemoryKind::pinned, source.count);
  Lane& lane = rig.lane();
  if (rig.device().info().is_cpu) lane.submit({ops::PageIn{source}});
  lane.submit({Copy{source, memory}, Copy{memory, host}});
  need(lane.finish());
  return rig.read(host);
}

void copies_from_a_mapped_file(Rig& rig) {
  FileSystem& files = rig.runtime().files();
  const std::string path =
      fmt::format("{}/varve-check-{:x}", rig.subject().folder, rig.runtime().random_u64());
  const std::vector<std::byte> contents = pattern(300'001, 1);
  auto file = need(files.open(path, OpenMode::replace));
  need(files.remove(path));
  need(file->write_at(0, contents));
  const Out<std::byte> mapped = rig.keep(rig.device().map(*file));
  file.reset();
  expect(mapped.count == contents.size(), "the mapping's size is not the file's");
  const std::vector<std::byte> fetched = fetch(rig, mapped.slice(5, mapped.count - 5));
  expect(!rig.subject().computes || std::ranges::equal(fetched, std::span(contents).subspan(5)),
         "the bytes are not the file's");
}

void copies_to_and_from_wrapped_memory(Rig& rig) {
  const std::vector<std::byte> contents = pattern(300'001, 1);
  const std::span<std::byte> pageable = rig.pageable(contents.size());
  const Out<std::byte> wrapped = rig.keep(rig.device().wrap(pageable));
  const Out<std::byte> memory = rig.allocate(MemoryKind::device, contents.size());
  Lane& lane = rig.lane();
  lane.submit({Copy{rig.pinned(contents), memory}, Copy{memory, wrapped}});
  need(lane.finish());
  expect(std::ranges::equal(pageable, contents), "the bytes did not reach the caller's memory");
  expect(fetch(rig, wrapped) == contents, "the bytes did not come back");
}

}  // namespace

std::vector<DeviceCheck> memory_checks() {
  return {{"describes_itself", describes_itself},
          {"buffers_are_aligned", buffers_are_aligned},
          {"copies_at_any_offset", copies_at_any_offset},
          {"zeroes_only_its_region", zeroes_only_its_region},
          {"survives_a_refused_allocation", survives_a_refused_allocation},
          {"copies_from_a_mapped_file", copies_from_a_mapped_file},
          {"copies_to_and_from_wrapped_memory", copies_to_and_from_wrapped_memory}};
}

}  // namespace varve::conformance
