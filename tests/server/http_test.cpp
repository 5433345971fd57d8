#include <array>

#include <zlib.h>

#include <boost/assert.hpp>

#include "server/http/http_server.h"
#include "sim/runtime/machine.h"
#include "tests/support/property.h"
#include "tests/support/results.h"

namespace varve::http {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr Limits kLimits{.body_bytes = kMiB, .connections = 12, .client_timeout = 10s};

// A server on the simulated network, which splits bytes anywhere, and the means to call it.
struct Fixture {
  explicit Fixture(Runtime& its_runtime) : runtime(its_runtime) { must(server.start()); }

  void handle(Exchange& exchange) {
    const Request& request = exchange.request();
    if (request.path == "/refuse") {
      exchange.respond({.status = 401});
    } else if (!exchange.read_body().ok()) {
      return;
    } else if (request.path == "/stream") {
      must(exchange.begin_stream());
      must(exchange.write(server_sent_event("one", "first")));
      if (!request.parameter("cut")) exchange.end_stream();
    } else if (request.path == "/flood") {
      for (outcome = exchange.begin_stream(); outcome.ok();) {
        outcome = exchange.write(std::string(65536, 'x'));
      }
    } else if (request.path == "/throw") {
      if (request.parameter("late")) must(exchange.begin_stream());
      if (request.parameter("memory")) throw std::bad_alloc();
      throw std::runtime_error("a \"cause\"");
    } else if (request.path == "/large") {
      exchange.respond({.body = std::string(kMiB, 'x') + "end"});
    } else if (request.path == "/slow") {
      for (int round = 0; round < 50 && !exchange.client_gone(); ++round) {
        runtime.sleep(runtime.within(100ms, "an answer"));
      }
      exchange.respond({.status = 201});
    } else if (request.path == "/wait") {
      while (!exchange.client_gone()) runtime.sleep(runtime.within(100ms, "the client to leave"));
      ++departures;
    } else {
      exchange.respond(
          {.body = fmt::format("[{}|{}]", request.header("x-note").value_or(""), request.body)});
    }
  }

  std::unique_ptr<ByteStream> send(std::string_view bytes) {
    auto stream = must(runtime.connect("127.0.0.1", listener->port(), soon()));
    must(write_all(*stream, bytes_of(bytes), soon()));
    return stream;
  }

  // Ends in "<closed>" if the server closes within `patience`.
  std::string receive(ByteStream& stream, Duration patience = 8s) {
    const Wait wait = runtime.within(patience, "an answer");
    std::string text;
    std::array<char, 4096> chunk{};
    while (true) {
      const auto count = stream.read_some(std::as_writable_bytes(std::span(chunk)), wait);
      if (!count.ok()) return count.is(ErrorCode::closed) ? text + "<closed>" : text;
      text.append(chunk.data(), *count);
    }
  }

  std::string ask(std::string_view bytes) { return receive(*send(bytes)); }
  Wait soon() { return runtime.within(60s, "the server"); }

  Runtime& runtime;
  Status outcome;
  int departures = 0;
  std::unique_ptr<Listener> listener = must(runtime.listen("127.0.0.1", 0));
  Server server{runtime, *listener, kLimits, [this](Exchange& exchange) { handle(exchange); }};
};

// The seed orders the tasks, and splits reads and writes. Returns what went wrong in the machine.
std::string run_with_server(uint64_t seed, const std::function<void(Fixture&)>& test) {
  sim::Machine machine({.seed = seed});
  const auto program = [&](Runtime& runtime, sim::Process& /*process*/) {
    Fixture fixture(runtime);
    test(fixture);
    return 0;
  };
  const sim::Process& process = machine.start("test", sim::Tasking::coroutines, program);
  if (!machine.run_until_exit(process)) return "it hangs";
  const std::vector<sim::Violation>& violations = machine.scheduler().violations();
  return violations.empty() ? "" : violations.front().detail;
}

void with_server(const std::function<void(Fixture&)>& test) {
  for (uint64_t seed = 1; seed <= 3; ++seed) EXPECT_EQ(run_with_server(seed, test), "");
}

std::string deflated(std::string_view text) {
  uLongf size = compressBound(text.size());
  std::string bytes(size, '\0');
  compress(reinterpret_cast<Bytef*>(bytes.data()), &size,
           reinterpret_cast<const Bytef*>(text.data()), text.size());
  return bytes.substr(0, size);
}

std::string compressed(std::string_view coding, std::string_view body) {
  return fmt::format("POST / HTTP/1.1\r\nContent-Encoding: {}\r\nContent-Length: {}\r\n\r\n{}",
                     coding, body.size(), body);
}

TEST(Http, DecompressesABodyOfOneStreamOrSeveral) {
  with_server([](Fixture& site) {
    const std::string longest(kMiB, 'x');
    EXPECT_TRUE(site.ask(compressed("Deflate", deflated(longest))).ends_with("[|" + longest + "]"));
    EXPECT_THAT(site.ask(compressed("deflate", deflated("ab") + deflated("c"))),
                EndsWith("[|abc]"));
    EXPECT_THAT(site.ask(compressed("identity", "abc")), EndsWith("[|abc]"));
  });
}

TEST(Http, ATrailerIsNoHeaderAndALineBreakMayFollowABody) {
  with_server([](Fixture& site) {
    const std::string answers = site.ask(
        "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nX-Note: b\r\n\r\n"
        "\r\nGET / HTTP/1.1\r\n\r\n");
    EXPECT_THAT(answers, HasSubstr("[|a]HTTP/1.1 200"));
  });
}

TEST(Http, AChunkedBodyMayArriveByteByByte) {
  with_server([](Fixture& site) {
    for (const std::string_view body : {"0\r\n\r\n", "0\r\nX: y\r\n\r\n", "1\r\na\r\n0\r\n\r\n"}) {
      const auto client = site.send("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
      for (const char& byte : body) {
        site.runtime.sleep(site.runtime.within(100ms, "the server to read"));
        must(write_all(*client, bytes_of({&byte, 1}), site.soon()));
      }
      EXPECT_THAT(site.receive(*client), StartsWith("HTTP/1.1 200"));
    }
  });
}

// With its length given, or in chunks that may have extensions and a trailer.
std::string draw_framed(std::string_view body) {
  std::string request = "POST / HTTP/1.1\r\n";
  if (!draw_flag()) return request + fmt::format("Content-Length: {}\r\n\r\n{}", body.size(), body);
  request += "Transfer-Encoding: chunked\r\n\r\n";
  while (!body.empty()) {
    const std::string_view chunk = body.substr(0, draw(1, 20));
    body.remove_prefix(chunk.size());
    request += fmt::format("{:x}{}\r\n{}\r\n", chunk.size(), draw_flag() ? ";a=b" : "", chunk);
  }
  return request + (draw_flag() ? "0\r\nX-Note: trailer\r\n\r\n" : "0\r\n\r\n");
}

TEST(Http, PipelinedBodiesArriveWholeHoweverTheyAreFramedAndSplit) {
  // A body may look like the framing around it.
  static constexpr std::array kPieces = {"a", "\r\n", "0\r\n\r\n", "GET / HTTP/1.1\r\n\r\n"};
  check_property(200, [] {
    std::vector<std::string> bodies(draw(1, 3));
    std::string requests;
    for (std::string& body : bodies) {
      for (const auto [piece] : draw_rows(draw(0, 5), {std::ssize(kPieces)}))
        body += kPieces[piece];
      requests += draw_framed(body);
    }
    const auto sizes = draw_rows(20, {30});
    note([&] { return requests; });

    std::string answers;
    const std::string problem = run_with_server(draw(0, 1000), [&](Fixture& site) {
      const auto client = site.send("");
      std::string_view rest = requests;
      for (const auto [size] : sizes) {
        const std::string_view piece = rest.substr(0, size);
        rest.remove_prefix(piece.size());
        must(write_all(*client, bytes_of(piece), site.soon()));
        site.runtime.sleep(site.runtime.within(10ms, "the server to read"));
      }
      must(write_all(*client, bytes_of(rest), site.soon()));
      answers = site.receive(*client);
    });
    require(problem.empty(), problem);
    size_t at = 0;
    for (const std::string& body : bodies) {
      const std::string echo = "[|" + body + "]";
      at = answers.find(echo, at);
      require(at != std::string::npos, "a body is missing from: " + answers);
      at += echo.size();
    }
    require(at == answers.size(), "there is more than the answers: " + answers);
  });
}

TEST(Http, AnAssertionOfTheParserIsAnException) {
  EXPECT_THROW(boost::assertion_failed("n >= 5", "put", "boost/beast/http/parser.hpp", 1),
               std::logic_error);
}

TEST(Http, AnExceptionEndsItsRequestAlone) {
  with_server([](Fixture& site) {
    const auto other = site.send("GET /slow HTTP/1.1\r\n\r\n");
    EXPECT_THAT(site.ask("GET /throw HTTP/1.1\r\n\r\n"),
                AllOf(StartsWith("HTTP/1.1 500"), HasSubstr("error: a ?cause?\"}")));
    EXPECT_THAT(site.ask("GET /throw?memory HTTP/1.1\r\n\r\n"),
                AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("out of memory")));
    EXPECT_THAT(site.ask("GET /throw?late HTTP/1.1\r\n\r\n"), EndsWith("chunked\r\n\r\n<closed>"));
    EXPECT_THAT(site.receive(*other), StartsWith("HTTP/1.1 201"));
  });
}

TEST(Http, AClientThatHasFinishedWritingGetsItsAnswer) {
  with_server([](Fixture& site) {
    const auto stays = site.send("GET /slow HTTP/1.1\r\n\r\n");
    auto leaves = site.send("GET /wait HTTP/1.1\r\n\r\n");
    stays->finish_writing();
    leaves->finish_writing();
    EXPECT_THAT(site.receive(*stays), StartsWith("HTTP/1.1 201 Created\r\n"));
    EXPECT_EQ(site.departures, 0);
    leaves.reset();
    site.runtime.sleep(site.runtime.within(1s, "the server to notice"));
    EXPECT_EQ(site.departures, 1);
  });
}

TEST(Http, AReaderThatKeepsReadingIsNotCutOff) {
  with_server([](Fixture& site) {
    const auto stream = site.send("GET /large HTTP/1.0\r\n\r\n");
    std::string text;
    for (int round = 0; round < 1000 && !text.ends_with("<closed>"); ++round) {
      site.runtime.sleep(site.runtime.within(kLimits.client_timeout / 2, "a slow reader"));
      std::array<char, 30000> chunk{};
      const auto count = stream->read_some(std::as_writable_bytes(std::span(chunk)), site.soon());
      text += count.ok() ? std::string_view(chunk.data(), *count) : "<closed>";
    }
    EXPECT_TRUE(text.ends_with("xend<closed>"));
  });
}

TEST(Http, ConnectionsThatStopHalfWayGiveWayToo) {
  for (const char* half : {"GET / HT", "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nab"}) {
    with_server([&](Fixture& site) {
      std::vector<std::unique_ptr<ByteStream>> stalled(kLimits.connections);
      for (auto& stream : stalled) stream = site.send(half);
      site.runtime.sleep(site.runtime.within(2s, "them to count as idle"));
      EXPECT_THAT(site.ask("GET / HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 200"));
    });
  }
}

TEST(Http, KeepsAConnectionAliveAcrossPlainAndChunkedBodies) {
  with_server([](Fixture& site) {
    const std::string answers = site.ask(
        "POST / HTTP/1.1\r\nX-NOTE: a\r\nContent-Length: 3\r\n\r\nabc"
        "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nde\r\n1\r\nf\r\n0\r\n\r\n"
        "GET / HTTP/1.1\r\nConnection: close\r\n\r\n");
    EXPECT_THAT(answers, HasSubstr("[a|abc]HTTP/1.1 200"));
    EXPECT_THAT(answers, HasSubstr("[|def]HTTP/1.1 200"));
    EXPECT_THAT(answers, EndsWith("[|]<closed>"));
  });
}

TEST(Http, AsksForABodyOnlyIfItWantsIt) {
  with_server([](Fixture& site) {
    const std::string rest = " HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n";
    const auto stream = site.send("POST /" + rest);
    EXPECT_EQ(site.receive(*stream, 1s), "HTTP/1.1 100 Continue\r\n\r\n");
    must(write_all(*stream, bytes_of("ok"), site.soon()));
    EXPECT_THAT(site.receive(*stream), EndsWith("[|ok]"));
    EXPECT_THAT(site.ask("POST /refuse" + rest), StartsWith("HTTP/1.1 401"));
  });
}

TEST(Http, OnlyAStreamThatWasEndedLooksComplete) {
  with_server([](Fixture& site) {
    const std::string event = "event: first\ndata: one\n\n";
    EXPECT_THAT(site.ask("GET /stream HTTP/1.1\r\n\r\n"), EndsWith(event + "\r\n0\r\n\r\n"));
    EXPECT_THAT(site.ask("GET /stream?cut HTTP/1.1\r\n\r\n"), EndsWith(event + "\r\n<closed>"));
    EXPECT_THAT(site.ask("GET /stream HTTP/1.0\r\n\r\n"), EndsWith("\n" + event + "<closed>"));
  });
}

TEST(Http, RefusesWhatIsMalformedOrPastALimit) {
  const std::string post = "POST / HTTP/1.1\r\n";
  const std::string chunked = post + "Transfer-Encoding: chunked\r\n\r\n";
  const std::string padded_chunk = "1;" + std::string(40000, 'x') + "\r\ny\r\n";
  std::string many_fields;
  while (many_fields.size() <= kMaxHeaderBytes) many_fields += "X: y\r\n";
  const std::pair<std::string, const char*> cases[] = {
      {"\x16\x03\x01 hello\r\n\r\n", "400"},
      {post + "Content-Length: x\r\n\r\n", "400"},
      {chunked + "zz\r\n", "400"},
      {post + "X: " + std::string(kMaxHeaderBytes, 'x') + "\r\n\r\n", "431"},
      {chunked + "1;" + std::string(2 * kMaxHeaderBytes, 'x'), "431"},
      {post + many_fields + "\r\n", "431"},
      {chunked + "0\r\nX: " + std::string(66000, 'x') + "\r\n\r\n", "431"},
      {chunked + "0\r\n" + std::string(66000, 'x') + ": y\r\n\r\n", "431"},
      {chunked + "0\r\n" + many_fields + "\r\n", "4"},
      {chunked + padded_chunk + padded_chunk + "0\r\n\r\n", "400"},
      {post + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", "400"},
      {post + "Transfer-Encoding: identity\r\n\r\n", "400"},
      {post + "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n", "400"},
      {post + "Content-Encoding: br\r\nContent-Length: 1\r\n\r\nx", "415"},
      {compressed("gzip", "not gzip"), "400"},
      {compressed("gzip", deflated("abc").substr(0, 6)), "400"},
      {compressed("deflate", deflated(std::string(kMiB + 1, 'x'))), "413"},
      {post + "Content-Length: 99999999999\r\n\r\n", "413"},
      {chunked + "100001\r\n", "413"},
  };
  with_server([&](Fixture& site) {
    for (const auto& [request, status] : cases) {
      const std::string answer = site.ask(request);
      EXPECT_THAT(answer, StartsWith(fmt::format("HTTP/1.1 {}", status))) << request.substr(0, 60);
      EXPECT_THAT(answer, EndsWith("<closed>"));
    }
  });
}

TEST(Http, GivesUpOnSlowSendersAndSlowReaders) {
  with_server([](Fixture& site) {
    const auto header = site.send("GET / HT");
    const auto body = site.send("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nab");
    const auto reader = site.send("GET /flood HTTP/1.1\r\n\r\n");
    EXPECT_THAT(site.ask("GET / HTTP/1.1\r\n\r\n"), EndsWith("[|]"));
    EXPECT_THAT(site.receive(*header, 60s), HasSubstr("timed out waiting for a request's header"));
    EXPECT_THAT(site.receive(*body, 60s), StartsWith("HTTP/1.1 408"));
    EXPECT_TRUE(fails_with(site.outcome, ErrorCode::timed_out, "the client to read"));
  });
}

TEST(Http, NoticesWhichClientHasLeftWithoutWritingToIt) {
  with_server([](Fixture& site) {
    auto leaves = site.send("GET /wait HTTP/1.1\r\n\r\n");
    const auto stays = site.send("GET /wait HTTP/1.1\r\n\r\n");
    EXPECT_EQ(site.receive(*leaves), "");
    leaves.reset();
    EXPECT_EQ(site.receive(*stays), "");
    EXPECT_EQ(site.departures, 1);
  });
}

TEST(Http, LargeBodiesDoNotShutSmallOnesOut) {
  with_server([](Fixture& site) {
    const auto post = [](std::string_view path, size_t bytes) {
      return fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", path, bytes,
                         std::string(bytes, 'x'));
    };
    std::vector<std::unique_ptr<ByteStream>> large(kLargestBodiesAtOnce);
    for (auto& client : large) client = site.send(post("/wait", kMiB));
    site.runtime.sleep(site.runtime.within(5s, "the bodies to arrive"));
    EXPECT_THAT(site.ask(post("/", kBodyAlwaysTaken + 1)), StartsWith("HTTP/1.1 503"));
    EXPECT_THAT(site.ask(post("/", kBodyAlwaysTaken)), StartsWith("HTTP/1.1 200"));
  });
}

TEST(Http, AtTheLimitOfConnectionsIdleOnesGiveWayAndThenNewOnesAreTurnedAway) {
  with_server([](Fixture& site) {
    const auto idle = site.send("");
    std::vector<std::unique_ptr<ByteStream>> busy;
    for (size_t i = 0; i < kLimits.connections; ++i) {
      busy.push_back(site.send("GET /wait HTTP/1.1\r\n\r\n"));
      EXPECT_EQ(site.receive(*busy.back(), 1s), "");
    }
    EXPECT_EQ(site.receive(*idle), "<closed>");
    EXPECT_THAT(site.ask(""), StartsWith("HTTP/1.1 503"));
    const auto uploads = site.send("POST / HTTP/1.1\r\nContent-Length: 999999\r\n\r\n");
    site.runtime.sleep(site.runtime.within(1s, "the refusal"));
    EXPECT_TRUE(write_all(*uploads, bytes_of(std::string(999999, 'x')), site.soon()).ok());
    EXPECT_THAT(site.receive(*uploads), AllOf(StartsWith("HTTP/1.1 503"), EndsWith("<closed>")));
    busy.pop_back();
    site.runtime.sleep(site.runtime.within(1s, "the server to notice"));
    EXPECT_THAT(site.ask("GET / HTTP/1.1\r\n\r\n"), Not(HasSubstr("503")));
  });
}

}  // namespace
}  // namespace varve::http
