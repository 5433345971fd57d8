#include "engine/execute/link.h"

#include <algorithm>
#include <vector>

#include "engine/model/carver.h"
#include "engine/seam/random.h"

namespace varve::split {
namespace {

constexpr uint64_t kPieceBytes = 16 * kMiB;
constexpr uint64_t kTestBytes = kMiB;
constexpr std::string_view kWaitsFor = "a copy between two cards";

template <class Work>
Status start(WatchedStream& stream, const Label& label, const Work& work) {
  stream.begin(label);
  return stream.stream().submit({work, label});
}

template <class Work>
Status complete(WatchedStream& stream, const Label& label, const Work& work) {
  VARVE_TRY(start(stream, label, work));
  return stream.finish(kWaitsFor);
}

}  // namespace

Result<std::unique_ptr<Link>> Link::create(const Watch& watch, Device& sender, Device& receiver,
                                           Ledger& pinned, uint64_t most_bytes) {
  auto link = std::make_unique<Link>(watch.runtime, sender, receiver.info().reads_peer);
  std::array<Flag, 2> flags;
  const auto lay_out = [&](Carver carver) {
    for (Flag& flag : flags) flag.word = carver.take<uint32_t>(1).data;
    for (Out<std::byte>& stage : link->stages_) {
      stage = carver.take<std::byte>(std::min(most_bytes, kPieceBytes));
    }
    return carver.used_bytes();
  };
  VARVE_ASSIGN(link->memory_,
               allocate(pinned, sender, MemoryKind::pinned, lay_out(Carver()), "hand-over"));
  lay_out(Carver(link->memory_.region()));
  VARVE_ASSIGN(link->out_, WatchedStream::create(watch, sender, flags[0]));
  VARVE_ASSIGN(link->in_, WatchedStream::create(watch, receiver, flags[1]));
  return link;
}

Status Link::test(Out<std::byte> from, Out<std::byte> to) {
  const uint64_t bytes = std::min(from.count, kTestBytes);
  while (true) {
    VARVE_ASSIGN(const bool arrives, pattern_arrives(from.first(bytes), to.first(bytes)));
    if (arrives) return {};
    if (!direct_) return Error{ErrorCode::device_failed, "a test pattern arrived changed"};
    runtime_.log(LogLevel::warning, "peer_access_broken",
                 "a test pattern that was copied from GPU to GPU arrived changed, so peer access "
                 "is not used");
    direct_ = false;
  }
}

Result<bool> Link::pattern_arrives(Out<std::byte> from, Out<std::byte> to) {
  constexpr Label kLabel{"load"};
  std::vector<std::byte> pattern(from.count);
  Random random(from.count);
  for (std::byte& byte : pattern) byte = static_cast<std::byte>(random.next());
  const Out<std::byte> sent = stages_[0].first(from.count);
  const Out<std::byte> received = stages_[1].first(from.count);
  std::vector<std::byte> seen(from.count);

  sender_.write_bytes(sent, pattern);
  VARVE_TRY(complete(*out_, kLabel, ops::Copy{sent, from}));
  // So that a copy that does nothing cannot pass.
  sender_.write_bytes(sent, seen);
  VARVE_TRY(complete(*in_, kLabel, ops::Zero{to}));
  VARVE_TRY(move(from, to, kLabel));
  VARVE_TRY(complete(*in_, kLabel, ops::Copy{to, received}));
  sender_.read_bytes(received, seen);
  return seen == pattern;
}

Status Link::move(In<std::byte> from, Out<std::byte> to, const Label& label) {
  VARVE_CHECK(from.count == to.count);
  const uint64_t size = stages_[0].count;
  const uint64_t pieces = (from.count + size - 1) / size;
  const auto piece = [&](auto whole, uint64_t number) {
    return whole.slice(number * size, std::min(size, whole.count - number * size));
  };
  const auto stage = [&](uint64_t number) {
    return stages_[number % 2].first(piece(from, number).count);
  };
  const auto send = [&](uint64_t number) {
    return start(*out_, label, ops::Copy{piece(from, number), stage(number)});
  };

  if (!direct_) VARVE_TRY(send(0));
  for (uint64_t number = 0; number < pieces; ++number) {
    In<std::byte> source = piece(from, number);
    if (!direct_) {
      VARVE_TRY(out_->finish(kWaitsFor));
      if (number + 1 < pieces) VARVE_TRY(send(number + 1));
      source = stage(number);
    }
    VARVE_TRY(complete(*in_, label, ops::Copy{source, piece(to, number)}));
  }
  return {};
}

}  // namespace varve::split
