#include "tests/seam/suite.h"

namespace varve {
namespace {

struct Connected {
  explicit Connected(Runtime& runtime)
      : listener(must(runtime.listen(kLoopback, 0))),
        client(must(runtime.connect(kLoopback, listener->port(), patiently(runtime)))),
        server(must(listener->accept(patiently(runtime)))) {}

  std::unique_ptr<Listener> listener;
  std::unique_ptr<ByteStream> client;
  std::unique_ptr<ByteStream> server;
};

// Writes until that fails.
Status flood(ByteStream& stream, const std::function<Wait()>& each_wait, size_t& written) {
  const std::string block(65536, 'x');
  while (true) {
    VARVE_ASSIGN(const size_t count, stream.write_some(bytes_of(block), each_wait()));
    written += count;
  }
}

TEST_P(EveryRuntime, OneTaskReadsWhileAnotherWrites) {
  run([](Runtime& runtime) {
    const Connected ends(runtime);
    std::string text;
    for (int number = 0; text.size() < 2'000'000; ++number) text += std::to_string(number);
    const auto echo = must(runtime.spawn("echo", [&] {
      std::array<std::byte, 30'000> bytes = {};
      for (size_t left = text.size(); left > 0;) {
        const size_t count = must(ends.server->read_some(bytes, patiently(runtime)));
        must(write_all(*ends.server, std::span(bytes).first(count), patiently(runtime)));
        left -= count;
      }
    }));
    const auto writer = must(runtime.spawn("writer", [&] { send(runtime, *ends.client, text); }));
    EXPECT_TRUE(receive(runtime, *ends.client, text.size()) == text);
  });
}

TEST_P(EveryRuntime, APeerThatHasFinishedWritingStillReadsAndOneThatHasGoneResets) {
  run([](Runtime& runtime) {
    Connected ends(runtime);
    EXPECT_EQ(ends.server->peer_address(), kLoopback);
    ends.client->finish_writing();
    EXPECT_TRUE(try_to_read(*ends.server, patiently(runtime)).is(ErrorCode::closed));
    send(runtime, *ends.server, "still");
    EXPECT_EQ(receive(runtime, *ends.client, 5), "still");
    ends.client.reset();
    EXPECT_FALSE(ends.server->is_reset());
    bool has_gone = !ends.server->write_some(bytes_of("?"), patiently(runtime)).ok();
    for (const Wait wait = patiently(runtime); !has_gone && runtime.now() < wait.deadline;) {
      runtime.sleep(briefly(runtime));
      has_gone = ends.server->is_reset();
    }
    EXPECT_TRUE(has_gone);
  });
}

TEST_P(EveryRuntime, ATimeOutLeavesASocketUsable) {
  run([](Runtime& runtime) {
    const Connected ends(runtime);
    const Wait glance = briefly(runtime);
    EXPECT_TRUE(fails_with(try_to_read(*ends.server, glance), ErrorCode::timed_out, "a glance"));
    EXPECT_GE(runtime.now(), glance.deadline);
    EXPECT_TRUE(
        fails_with(ends.listener->accept(briefly(runtime)), ErrorCode::timed_out, "a glance"));

    size_t written = 0;
    EXPECT_TRUE(fails_with(
        flood(*ends.client, [&] { return briefly(runtime); }, written), ErrorCode::timed_out));
    receive(runtime, *ends.server, written);
    send(runtime, *ends.client, "more");
    EXPECT_EQ(receive(runtime, *ends.server, 4), "more");
  });
}

TEST_P(EveryRuntime, APassedDeadlineTakesWhatIsReady) {
  run([](Runtime& runtime) {
    const Connected ends(runtime);
    const Wait passed = {"nothing", Instant()};
    EXPECT_TRUE(fails_with(try_to_read(*ends.server, passed), ErrorCode::timed_out));
    must(write_all(*ends.client, bytes_of("ab"), passed));
    EXPECT_EQ(receive(runtime, *ends.server, 1), "a");
    must(try_to_read(*ends.server, passed));
  });
}

TEST_P(EveryRuntime, BytesArriveBeforeTheClose) {
  run([](Runtime& runtime) {
    Connected ends(runtime);
    send(runtime, *ends.client, "a request, mostly unread");
    receive(runtime, *ends.server, 1);
    size_t written = 0;
    EXPECT_FALSE(flood(*ends.server, [&] { return briefly(runtime); }, written).ok());
    ends.server.reset();
    receive(runtime, *ends.client, written);
    EXPECT_TRUE(fails_with(try_to_read(*ends.client, patiently(runtime)), ErrorCode::closed));
    // With SIGPIPE this would be the end of the test program.
    EXPECT_TRUE(fails_with(
        flood(*ends.client, [&] { return patiently(runtime); }, written), ErrorCode::closed));
  });
}

TEST_P(EveryRuntime, ShutdownReleasesBlockedCalls) {
  run([](Runtime& runtime) {
    const Connected ends(runtime);
    size_t written = 0;
    const auto idle = [] { return Wait::idle("the shutdown"); };
    const auto until_closed = [&](const std::function<Status()>& call) {
      return must(
          runtime.spawn("blocked", [call] { EXPECT_TRUE(fails_with(call(), ErrorCode::closed)); }));
    };
    const std::unique_ptr<Task> tasks[] = {
        until_closed([&] { return try_to_read(*ends.server, idle()); }),
        until_closed([&] { return flood(*ends.server, idle, written); }),
        until_closed([&] { return ends.listener->accept(idle()).status(); })};
    runtime.sleep(briefly(runtime));
    ends.server->shutdown();
    ends.listener->shutdown();
    for (const auto& task : tasks) must(task->join(patiently(runtime)));

    EXPECT_TRUE(fails_with(try_to_read(*ends.server, idle()), ErrorCode::closed));
    EXPECT_TRUE(fails_with(ends.listener->accept(idle()), ErrorCode::closed));
    receive(runtime, *ends.client, written);
    EXPECT_TRUE(fails_with(try_to_read(*ends.client, patiently(runtime)), ErrorCode::closed));
  });
}

TEST_P(EveryRuntime, APortIsExclusiveButFreeAtOnceAfterUse) {
  run([](Runtime& runtime) {
    Connected ends(runtime);
    const uint16_t port = ends.listener->port();
    EXPECT_TRUE(
        fails_with(runtime.listen(kLoopback, port), ErrorCode::in_use, std::to_string(port)));
    ends.server.reset();  // the side that closes first keeps the port in TIME_WAIT
    ends.client.reset();
    ends.listener.reset();
    const auto again = must(runtime.listen(kLoopback, port));
    EXPECT_EQ(again->port(), port);
    again->shutdown();
    EXPECT_TRUE(
        fails_with(runtime.connect(kLoopback, port, patiently(runtime)), ErrorCode::closed));
  });
}

}  // namespace
}  // namespace varve
