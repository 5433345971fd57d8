#include "engine/protocol/codec.h"

#include <array>
#include <boost/pfr/core.hpp>
#include <cstring>
#include <type_traits>

namespace varve::wire {
namespace {

constexpr size_t kRoomForOtherFields = 4096;

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;
// A grammar has up to half a million edges, and is encoded on the thread that serves.
static_assert(std::has_unique_object_representations_v<Grammar::Edge>);
template <class T>
concept CopiedInBulk = Scalar<T> || std::is_same_v<T, Grammar::Edge>;
template <class T>
concept Optional = requires(T optional) { optional.has_value(); };
template <class T>
concept Sequence = requires(T sequence) { sequence.resize(0); };

template <class T>
void put(std::string& out, const T& value) {
  if constexpr (Scalar<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (Sequence<T>) {
    put(out, static_cast<uint32_t>(value.size()));
    if constexpr (CopiedInBulk<typename T::value_type>) {
      const size_t bytes = value.size() * sizeof value[0];
      // Or the fields that follow would move it all once more.
      if (bytes > kRoomForOtherFields) out.reserve(out.size() + bytes + kRoomForOtherFields);
      out.append(reinterpret_cast<const char*>(value.data()), bytes);
    } else {
      for (const auto& item : value) put(out, item);
    }
  } else if constexpr (Optional<T>) {
    put(out, value.has_value());
    if (value) put(out, *value);
  } else {
    boost::pfr::for_each_field(value, [&](const auto& field) { put(out, field); });
  }
}

// Reads fields until one does not fit; `ok` is false from then on.
struct FieldReader {
  std::string_view rest;
  bool ok = true;

  void take(void* into, size_t bytes) {
    ok = ok && bytes <= rest.size();
    if (!ok || bytes == 0) return;
    std::memcpy(into, rest.data(), bytes);
    rest.remove_prefix(bytes);
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      uint8_t byte = 0;
      get(byte);
      value = byte != 0;
    } else if constexpr (Scalar<T>) {
      take(&value, sizeof value);
    } else if constexpr (Sequence<T>) {
      uint32_t size = 0;
      get(size);
      ok = ok && size <= rest.size();
      if (!ok) return;
      value.resize(size);
      if constexpr (CopiedInBulk<typename T::value_type>) {
        take(value.data(), size * sizeof value[0]);
      } else {
        for (auto& item : value) get(item);
      }
    } else if constexpr (Optional<T>) {
      bool has_value = false;
      get(has_value);
      if (has_value) get(value.emplace());
    } else {
      boost::pfr::for_each_field(value, [&](auto& field) { get(field); });
    }
  }

  template <class Message, size_t kIndex = 0>
  void get_alternative(size_t index, Message& message) {
    if constexpr (kIndex == std::variant_size_v<Message>) {
      ok = false;
    } else if (index == kIndex) {
      get(message.template emplace<kIndex>());
    } else {
      get_alternative<Message, kIndex + 1>(index, message);
    }
  }
};

template <class Message>
std::string encode_frame(const Message& message) {
  std::string frame(sizeof(uint32_t), '\0');
  put(frame, static_cast<uint8_t>(message.index()));
  std::visit([&](const auto& body) { put(frame, body); }, message);
  const auto length = static_cast<uint32_t>(frame.size() - sizeof(uint32_t));
  std::memcpy(frame.data(), &length, sizeof length);
  return frame;
}

}  // namespace

std::string encode(const ToEngine& message) { return encode_frame(message); }
std::string encode(const FromEngine& message) { return encode_frame(message); }

template <class Message>
void Decoder<Message>::feed(std::span<const std::byte> bytes) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

template <class Message>
Result<std::optional<Message>> Decoder<Message>::next() {
  FieldReader header{std::string_view(buffer_).substr(consumed_)};
  uint32_t length = 0;
  header.get(length);
  if (length > kMaxFrameBytes) {
    return make_error(ErrorCode::internal, "a frame of {} bytes; the limit is {}", length,
                      kMaxFrameBytes);
  }
  if (!header.ok || header.rest.size() < length) return std::optional<Message>();

  FieldReader body{header.rest.substr(0, length)};
  uint8_t index = 0;
  body.get(index);
  Message message;
  body.get_alternative(index, message);
  if (!body.ok || !body.rest.empty()) {
    return make_error(ErrorCode::internal, "a malformed frame of kind {} and {} bytes", index,
                      length);
  }
  consumed_ += sizeof length + length;
  return std::optional<Message>(std::move(message));
}

template <class Message>
Result<Message> Decoder<Message>::read(ByteStream& stream, Wait wait) {
  std::array<std::byte, 16384> chunk;
  while (true) {
    VARVE_ASSIGN(std::optional<Message> message, next());
    if (message) return *std::move(message);
    VARVE_ASSIGN(const size_t count, stream.read_some(chunk, wait));
    feed(std::span(chunk).first(count));
  }
}

template class Decoder<ToEngine>;
template class Decoder<FromEngine>;

}  // namespace varve::wire
