#include "server/sessions.h"

#include <catch2/catch_test_macros.hpp>

#include "server/cursors.h"
#include "server/parameters.h"
#include "tests/unit/run_on.h"

namespace ostraca {
namespace {

struct Sessions {
  void open_untimed_cursor(std::optional<Uuid> session) {
    auto query = std::make_unique<Query>();
    query->source = query::make_documents_source({});
    auto cursor = std::make_unique<OpenCursor>(std::move(query));
    cursor->session = session;
    cursor->never_times_out = true;
    cursors.add(std::move(cursor));
  }

  void sweep() {
    net::sleep_for(std::chrono::milliseconds(1));
    cursors.close_idle();
    table.expire_idle();
  }

  Parameters parameters;
  CursorTable cursors{parameters};
  SessionTable table{cursors, parameters};
  net::Loop loop{"test"};
};

}  // namespace

TEST_CASE_METHOD(Sessions, "a cursor without a timeout ends with its session") {
  test::run_on(loop, [&] {
    const Uuid busy = Uuid::generate();
    open_untimed_cursor(busy);
    open_untimed_cursor(Uuid::generate());
    open_untimed_cursor(std::nullopt);
    parameters.cursor_timeout_millis = 0;
    sweep();
    CHECK(cursors.size() == 3);

    parameters.session_timeout_minutes = 0;
    {
      const SessionTable::Use running(table, busy);
      sweep();
      CHECK(cursors.size() == 1);
    }
    sweep();
    CHECK(cursors.size() == 0);
  });
}

TEST_CASE_METHOD(Sessions, "killing a session interrupts its command, and only that") {
  const Uuid session = Uuid::generate();
  test::run_on(loop, [&] {
    net::run_concurrently(2, [&](std::size_t task) {
      if (task == 1) {
        net::sleep_for(std::chrono::milliseconds(1));
        return table.kill(SessionSet({session}));
      }
      {
        const SessionTable::Use running(table, session);
        CHECK_THROWS_AS(net::sleep_for(std::chrono::seconds(30)), Error);
      }
      CHECK_FALSE(net::is_interrupted());
    });
  });
}

}  // namespace ostraca
