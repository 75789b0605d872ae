// Keeps a table in a mapped file of its own (see window.h), and notes each step in a SQLite and an
// LMDB database that it shares with the other processes in the file's folder.

#include <lmdb.h>
#include <sqlite3.h>

#include <filesystem>

#include "window.h"

namespace {

class Sqlite {
 public:
  explicit Sqlite(const std::filesystem::path& path) {
    require(sqlite3_open(path.c_str(), &db_) == SQLITE_OK, "sqlite3_open");
    sqlite3_busy_timeout(db_, 100'000);
    execute(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; PRAGMA mmap_size=1000000;"
        "CREATE TABLE IF NOT EXISTS notes(note PRIMARY KEY)");
  }

  void add(const std::string& note) { execute("REPLACE INTO notes VALUES('" + note + "')"); }
  bool has(const std::string& note) {
    return execute("SELECT 1 FROM notes WHERE note='" + note + "'") == 1;
  }

 private:
  int execute(const std::string& sql) {
    int rows = 0;
    const auto count = [](void* rows, int, char**, char**) {
      ++*static_cast<int*>(rows);
      return 0;
    };
    const int result = sqlite3_exec(db_, sql.c_str(), count, &rows, nullptr);
    require(result == SQLITE_OK, sqlite3_errmsg(db_));
    return rows;
  }

  sqlite3* db_ = nullptr;
};

class Lmdb {
 public:
  explicit Lmdb(const std::filesystem::path& path) {
    check(mdb_env_create(&env_));
    check(mdb_env_set_mapsize(env_, 256 << 20));
    check(mdb_env_open(env_, path.c_str(), MDB_NOSUBDIR | MDB_WRITEMAP | MDB_NOSYNC, 0644));
  }

  void add(std::string note) {
    check(transact(note, [](auto... arguments) { return mdb_put(arguments..., 0); }));
  }
  bool has(std::string note) { return transact(note, mdb_get) == 0; }

 private:
  static void check(int result) { require(result == 0, mdb_strerror(result)); }

  int transact(std::string& note, auto operation) {
    MDB_txn* transaction = nullptr;
    MDB_dbi db = 0;
    MDB_val key = {note.size(), note.data()};
    MDB_val value = key;
    check(mdb_txn_begin(env_, nullptr, 0, &transaction));
    check(mdb_dbi_open(transaction, nullptr, 0, &db));
    const int result = operation(transaction, db, &key, &value);
    check(mdb_txn_commit(transaction));
    return result;
  }

  MDB_env* env_ = nullptr;
};

}  // namespace

int main(int, char** argv) {
  const std::filesystem::path path = argv[2];
  Table& table = map_file<Table>(path.c_str());
  Sqlite sqlite(path.parent_path() / "shared.sqlite");
  Lmdb lmdb(path.parent_path() / "shared.lmdb");
  const auto note = [&](long step) { return path.filename().string() + std::to_string(step); };

  if (std::string_view(argv[1]) == "dump") {
    table.dump();
    for (long step = 1; step <= table.step; ++step) {
      require(sqlite.has(note(step)), "SQLite lost a row");
      require(lmdb.has(note(step)), "LMDB lost a record");
    }
    return 0;
  }
  while (true) {
    commit(table);
    acknowledge(table.step);
    Table::Slot& slot = table.advance();
    usleep(300);  // Neither library's lock is fair. Here, a kill also finds the step half done.
    sqlite.add(note(table.step));
    lmdb.add(note(table.step));
    value_of(table.step).copy(slot.value.data(), slot.length);
  }
}
