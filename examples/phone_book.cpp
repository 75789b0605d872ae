// A phone book in a Boost.Interprocess mapped file. Nothing here knows of Snapshot, yet a crash
// leaves all of a run's entries or none, and never a broken map.
//
//   snapshot-c++ -O2 phone_book.cpp -o phone_book
//   ./phone_book book.db Ada 555-0100 Grace 555-0199    # add these, and list all

#include <boost/interprocess/containers/map.hpp>
#include <boost/interprocess/containers/string.hpp>
#include <boost/interprocess/managed_mapped_file.hpp>
#include <iostream>

namespace ipc = boost::interprocess;

template <class T>
using Allocator = ipc::allocator<T, ipc::managed_mapped_file::segment_manager>;
using String = ipc::basic_string<char, std::char_traits<char>, Allocator<char>>;
using Book = ipc::map<String, String, std::less<>, Allocator<std::pair<const String, String>>>;

int main(int argc, char** argv) try {
  if (argc % 2 != 0) {
    std::cerr << "usage: phone_book FILE [NAME NUMBER]...\n";
    return 2;
  }
  ipc::managed_mapped_file file(ipc::open_or_create, argv[1], 1 << 20);
  auto* heap = file.get_segment_manager();

  // Closing the file commits it. So an error exits at once, and unwinds no half-made update.
  try {
    Book& book = *file.find_or_construct<Book>("book")(heap);
    for (int i = 2; i < argc; i += 2) {
      book.insert_or_assign(String(argv[i], heap), String(argv[i + 1], heap));
    }
    if (!file.flush()) {  // The commit.
      throw std::runtime_error("cannot save the book");
    }
    for (const auto& [name, number] : book) {
      std::cout << name << '\t' << number << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << argv[1] << ": " << error.what() << '\n';
    std::exit(1);
  }
} catch (const ipc::interprocess_exception& error) {
  std::cerr << argv[1] << ": " << error.what() << '\n';
  return 1;
}
