#include "KnownCalls.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/time.h>
#include <vector>

using namespace llvm;

namespace snapshot {
namespace {

using enum Extent;

/// Functions that have the same effects. Blanks separate their symbols, and a
/// `*` at the end of one stands for any rest.
struct Family {
  StringRef Symbols;
  Effects Writes = {};
};

template <typename T> Effect object(unsigned Pointer) {
  return {Whole, Pointer, sizeof(T)};
}

Effect counted(Extent How, unsigned Pointer, unsigned Count) {
  return {How, Pointer, 1, {Count}};
}

Effect slow(Effect Write, Pace Speed = Pace::Slow) {
  Write.Speed = Speed;
  return Write;
}

std::vector<Family> readers() {
  return {
      {"memcmp bcmp memchr memrchr rawmemchr memmem strlen strnlen strcmp "
       "strncmp strcasecmp strncasecmp strcoll strverscmp strchr strrchr "
       "strchrnul strstr strcasestr strspn strcspn strpbrk strdup strndup "
       "wcslen wcsnlen wcscmp wcsncmp wcschr wcsrchr wcsstr wmemcmp wmemchr "
       "atoi atol atoll atof bsearch fnmatch getenv setenv"},
      {"puts fputs fputs_unlocked fwrite fwrite_unlocked perror putc fputc "
       "getc fgetc ungetc fflush feof ferror fileno fseek fseeko fseeko64 "
       "ftell ftello ftello64 rewind vprintf vfprintf vdprintf __vprintf_chk "
       "__vfprintf_chk __vdprintf_chk __assert_fail"},
      {"send sendto sendmsg access chdir chmod mkdir rmdir opendir system "
       "mlock munlock localtime gmtime ctime asctime"},
      // An allocator that keeps its own state in a mapping must be compiled
      // with the pass, or what it writes while allocating is missed too.
      {"free _ZdlPv* _ZdaPv*"},
      {"snapshot_commit snapshot_rollback snapshot_mark snapshot_is_managed "
       "snapshot_begin snapshot_in_transaction snapshot_pause_commits "
       "snapshot_resume_commits"},
      // These mark what they write.
      {"snapshot_pool_*"},
      {"__ubsan_handle_* __sanitizer_annotate_*"},
      {"__cxa_atexit __cxa_begin_catch __cxa_throw __cxa_free_exception "
       "__dynamic_cast _ZSt11_Hash_bytesPKvmm _ZSt18_Rb_tree_increment* "
       "_ZSt18_Rb_tree_decrement* _ZSt20_Rb_tree_black_count* _ZNSaIcE*"},
      {"_ZSt19__throw_logic_errorPKc _ZSt20__throw_length_errorPKc "
       "_ZSt20__throw_out_of_rangePKc _ZSt21__throw_runtime_errorPKc "
       "_ZSt24__throw_out_of_range_fmtPKcz _ZSt24__throw_invalid_argumentPKc"},
      {"printf warn warnx", {{Format, 0}}},
      {"fprintf dprintf syslog err errx __printf_chk", {{Format, 1}}},
      {"__fprintf_chk __dprintf_chk __syslog_chk", {{Format, 2}}},
      {"scanf __isoc99_scanf __isoc23_scanf", {{Rest, 1}}},
      {"sscanf fscanf __isoc99_sscanf __isoc99_fscanf __isoc23_sscanf "
       "__isoc23_fscanf",
       {{Rest, 2}}},
      {"vscanf __isoc99_vscanf __isoc23_vscanf", {{Scanned, 1}}},
      {"vsscanf vfscanf __isoc99_vsscanf __isoc99_vfscanf __isoc23_vsscanf "
       "__isoc23_vfscanf",
       {{Scanned, 2}}},
      // These write only to the stream or the exception that comes first.
      {"_ZSt16__ostream_insertI* _ZNSo5writeEPKcl _ZNSolsEPKv "
       "_ZNSo9_M_insertIPKvEERSoT_ "
       "_ZStlsISt11char_traitsIcEERSt13basic_ostream* "
       "_ZStlsIcSt11char_traitsIcESaIcEERSt13basic_ostream* "
       "_ZNSt15basic_streambufIcSt11char_traitsIcEE5sputnEPKcl "
       "_ZNSt13runtime_errorC* _ZNSt11logic_errorC*",
       {{Unknown, 0}}},
  };
}

std::vector<Family> libcWriters() {
  const Effect Received = slow(counted(Returned, 1, 2), Pace::AsFlagsSay);
  return {
      {"memcpy memmove memset mempcpy strncpy stpncpy __memcpy_chk "
       "__memmove_chk __memset_chk __mempcpy_chk __strncpy_chk __stpncpy_chk",
       {counted(Whole, 0, 2)}},
      {"bzero explicit_bzero __explicit_bzero_chk getentropy arc4random_buf",
       {counted(Whole, 0, 1)}},
      {"bcopy", {counted(Whole, 1, 2)}},
      {"swab", {counted(AtMost, 1, 2)}},
      {"wmemcpy wmemmove wmemset wmempcpy wcsncpy __wmemcpy_chk __wmemmove_chk "
       "__wmemset_chk __wcsncpy_chk",
       {{Whole, 0, sizeof(wchar_t), {2}}}},
      {"qsort qsort_r", {slow({Whole, 0, 1, {1, 2}})}},
      {"memccpy", {counted(Through, 0, 3)}},
      {"strxfrm", {counted(Printed, 0, 2)}},
      {"strcpy stpcpy strcat strncat __strcpy_chk __stpcpy_chk __strcat_chk "
       "__strncat_chk",
       {{CString, 0}}},
      {"strtok", {{Token, 0}}},
      {"strtok_r", {{Token, 0}, object<char *>(2)}},
      {"strtol strtoll strtoul strtoull strtoimax strtoumax strtof strtod "
       "strtold __isoc23_strto*",
       {object<char *>(1)}},

      // After an error the count is -1, but what was printed is terminated.
      {"sprintf", {{Printed, 0}, {CString, 0}, {Format, 1}}},
      {"__sprintf_chk", {{Printed, 0}, {CString, 0}, {Format, 3}}},
      {"vsprintf __vsprintf_chk", {{Printed, 0}, {CString, 0}}},
      {"snprintf", {counted(Printed, 0, 1), {Format, 2}}},
      {"__snprintf_chk", {counted(Printed, 0, 1), {Format, 4}}},
      {"vsnprintf __vsnprintf_chk", {counted(Printed, 0, 1)}},

      {"fgets fgets_unlocked", {slow(counted(AtMost, 0, 1))}},
      {"strftime getcwd gethostname", {counted(AtMost, 0, 1)}},
      {"__fgets_chk __fgets_unlocked_chk", {slow(counted(AtMost, 0, 2))}},
      {"fread fread_unlocked", {slow({Items, 0, 1, {1, 2}})}},
      {"__fread_chk __fread_unlocked_chk", {slow({Items, 0, 1, {2, 3}})}},
      {"getrandom", {counted(Returned, 0, 1)}},
      {"recv __recv_chk", {Received}},
      {"readlink __readlink_chk", {counted(Returned, 1, 2)}},
      {"recvfrom", {Received, {Rest, 4}}},
      {"__recvfrom_chk", {Received, {Rest, 5}}},

      {"time", {object<time_t>(0)}},
      {"gettimeofday", {object<timeval>(0), object<struct timezone>(1)}},
      {"clock_gettime", {object<timespec>(1)}},
      {"timespec_get", {object<timespec>(0)}},
      {"localtime_r gmtime_r", {object<tm>(1)}},
      {"mktime timegm", {object<tm>(0)}},
      {"rand_r", {object<unsigned>(0)}},
      {"frexp frexpf frexpl", {object<int>(1)}},
      {"modf", {object<double>(1)}},
      {"modff", {object<float>(1)}},
      {"sincos", {object<double>(1), object<double>(2)}},
      {"sincosf", {object<float>(1), object<float>(2)}},
  };
}

std::vector<Family> synchronization() {
  const Effect Atomically = counted(Atomic, 1, 0);
  return {
      {"__atomic_load", {counted(Whole, 2, 0)}},
      {"__atomic_store", {Atomically}},
      {"__atomic_exchange", {counted(Whole, 3, 0), Atomically}},
      {"__atomic_compare_exchange", {counted(Whole, 2, 0), Atomically}},
      {"__atomic_is_lock_free"},

      // The runtime has the calls that lock, unlock, wait and signal.
      {"pthread_mutex_init pthread_mutex_destroy", {{Mutex, 0}}},
      {"pthread_mutex_consistent"},
      {"pthread_cond_*", {object<pthread_cond_t>(0)}},
      {"pthread_rwlock_*", {object<pthread_rwlock_t>(0)}},
      {"pthread_spin_*", {object<int>(0)}},
      {"pthread_barrier_*", {object<pthread_barrier_t>(0)}},
      {"sem_init sem_destroy sem_post sem_wait sem_trywait sem_timedwait "
       "sem_clockwait",
       {object<sem_t>(0)}},
      {"sem_getvalue", {object<int>(1)}},
  };
}

/// The tree and list operations are not here: Redirect.cpp replaces them.
std::vector<Family> libstdcxxWriters() {
  return {
      // They are const, but update the threshold that follows the load factor.
      {"_ZNKSt8__detail20_Prime_rehash_policy*", {{Whole, 0, 16}}},
      {"_ZSt8to_charsPcS_*", {{Between, 0, 1, {0, 1}}}},
      {"_ZSt10from_charsPKcS0_Rf*", {object<float>(2)}},
      {"_ZSt10from_charsPKcS0_Rd*", {object<double>(2)}},
      {"_ZSt10from_charsPKcS0_Re*", {object<long double>(2)}},
      {"_ZNSi4readEPcl _ZNSi8readsomeEPcl _ZNSi3getEPcl* _ZNSi7getlineEPcl* "
       "_ZNSt15basic_streambufIcSt11char_traitsIcEE5sgetnEPcl",
       {slow(counted(AtMost, 1, 2)), {Unknown, 0}}},
      {"_ZSt7getlineIcSt11char_traitsIcESaIcEERSt13basic_istreamIT_T0_ES7_RNSt7"
       "__cxx11* "
       "_ZStrsIcSt11char_traitsIcESaIcEERSt13basic_istreamIT_T0_ES7_RNSt7__"
       "cxx11*",
       {slow({Extracted, 1}), {Unknown, 0}}},
  };
}

constexpr StringLiteral LibstdcxxString =
    "St7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE";

/// The members of std::string, which before C++20 are compiled into libstdc++.
/// An `@` stands for LibstdcxxString. The first family that matches counts.
std::vector<Family> stringMembers() {
  return {
      {"_ZNK@4copyE*", {counted(Returned, 1, 2)}},
      {"_ZNK@6rbeginEv _ZNK@4rendEv _ZNK@7crbeginEv _ZNK@5crendEv "
       "_ZN@6rbeginEv _ZN@4rendEv _ZN@12_Alloc_hiderC*",
       {object<char *>(0)}},
      {"_ZNK@6substrE*", {{String, 0}}},
      {"_ZNK@* _ZN@D1Ev _ZN@D2Ev _ZN@10_M_disposeEv _ZN@10_M_destroyEm "
       "_ZN@13_M_local_dataEv _ZN@16_M_get_allocatorEv _ZN@2atEm _ZN@ixEm "
       "_ZN@4dataEv _ZN@5frontEv _ZN@4backEv _ZN@5beginEv _ZN@3endEv "
       "_ZN@17_S_to_string_viewE*"},
      // The string may be half made, so that its size means nothing.
      {"_ZN@7_M_dataEPc _ZN@9_M_lengthEm _ZN@11_M_capacityEm",
       {{Whole, 0, 32}}},
      {"_ZN@9_M_createERmm", {object<size_t>(1)}},
      {"_ZN@7_S_copyE* _ZN@7_S_moveE*", {counted(Whole, 0, 2)}},
      {"_ZN@9_S_assignE*", {counted(Whole, 0, 1)}},
      {"_ZN@13_S_copy_charsE*", {{Between, 0, 1, {1, 2}}}},
      {"_ZN@4swapE* _ZN@aSEOS4_ _ZN@6assignEOS4_ _ZN@C1EOS4_* _ZN@C2EOS4_*",
       {{String, 0}, {String, 1}}},
      {"_ZN@9_M_appendE* _ZN@6appendE* _ZN@9push_backEc _ZN@pLE*",
       {{Appended, 0}}},
      {"_ZN@9_M_mutateE*", {{Regrown, 0}}},
      {"_ZN@C1* _ZN@C2* _ZN@aSE* _ZN@6assignE* _ZN@6insert* _ZN@5eraseE* "
       "_ZN@7replaceE* _ZN@6resizeE* _ZN@7reserveE* _ZN@13shrink_to_fitEv "
       "_ZN@5clearEv _ZN@8pop_backEv _ZN@9_M_assignE* _ZN@8_M_eraseE* "
       "_ZN@10_M_replaceE* _ZN@14_M_replace_auxE* _ZN@12_M_construct* "
       "_ZN@18_M_construct_aux_2E* _ZN@13_M_set_lengthEm",
       {{String, 0}}},
  };
}

constexpr StringLiteral LibcxxString =
    "St3__112basic_stringIcNS_11char_traitsIcEENS_9allocatorIcEEE";

/// What is compiled into libc++, whose containers are all in its headers. An
/// `@` stands for LibcxxString.
std::vector<Family> libcxx() {
  return {
      {"_ZNK@4copyE*", {counted(Returned, 1, 2)}},
      {"_ZNK@4findE* _ZNK@5rfindE* _ZNK@12find_last_ofE* "
       "_ZNK@13find_first_ofE* "
       "_ZNK@16find_last_not_ofE* _ZNK@17find_first_not_ofE* _ZNK@7compareE* "
       "_ZNK@2atEm _ZN@2atEm _ZN@D1Ev _ZN@D2Ev _ZNSt3__113__hash_memoryEPKvm "
       "_ZNSt3__122__libcpp_verbose_abortEPKcz"},
      {"_ZN@6appendE* _ZN@9push_backEc", {{Appended, 0}}},
      {"_ZN@9__grow_byE*", {{Regrown, 0}}},
      {"_ZN@C1ERKS5_* _ZN@C2ERKS5_* _ZN@aSERKS5_ _ZN@aSEc _ZN@6__initE* "
       "_ZN@6assignE* _ZN@6insertE* _ZN@5eraseE* _ZN@7replaceE* _ZN@6resizeE* "
       "_ZN@7reserveE* _ZN@21__grow_by_and_replaceE* _ZNSt3__19to_stringE* "
       "_ZNSt3__1plIcNS_11char_traitsIcEENS_9allocatorIcEEEENS_12basic_"
       "stringIT_"
       "T0_T1_EEPKS6_RKS9_",
       {{String, 0}}},
      {"_ZNSt3__14stoiE* _ZNSt3__14stolE* _ZNSt3__15stollE* _ZNSt3__15stoulE* "
       "_ZNSt3__16stoullE* _ZNSt3__14stofE* _ZNSt3__14stodE* _ZNSt3__15stoldE*",
       {object<size_t>(1)}},
      // std::sort of numbers.
      {"_ZNSt3__16__sortIRNS_6__lessI* _ZNSt3__18to_charsEPcS0_*",
       {{Between, 0, 1, {0, 1}}}},
      // A shared_ptr's two counts follow the address of a virtual table.
      {"_ZNSt3__119__shared_weak_count14__release_weakEv "
       "_ZNSt3__119__shared_weak_count4lockEv",
       {{Atomic, 0, 24}}},
      {"_ZNSt3__119__shared_weak_countD2Ev", {object<void *>(0)}},
      {"_ZNSt3__113basic_istreamIcNS_11char_traitsIcEEE4readEPcl "
       "_ZNSt3__113basic_istreamIcNS_11char_traitsIcEEE8readsomeEPcl "
       "_ZNSt3__113basic_istreamIcNS_11char_traitsIcEEE3getEPcl* "
       "_ZNSt3__113basic_istreamIcNS_11char_traitsIcEEE7getlineEPcl*",
       {slow(counted(AtMost, 1, 2)), {Unknown, 0}}},
      {"_ZNSt3__113basic_ostreamIcNS_11char_traitsIcEEE5writeEPKcl "
       "_ZNSt3__113basic_ostreamIcNS_11char_traitsIcEEElsEPKv",
       {{Unknown, 0}}},
  };
}

class Index {
public:
  Index() {
    for (const auto Table : {readers, libcWriters, synchronization,
                             libstdcxxWriters, stringMembers})
      add(Table(), LibstdcxxString);
    add(libcxx(), LibcxxString);
  }

  const Effects *find(StringRef Symbol) const {
    if (auto Found = Symbols.find(Symbol); Found != Symbols.end())
      return &Found->second;
    for (const auto &[Prefix, Writes] : Prefixes)
      if (Symbol.starts_with(Prefix))
        return &Writes;
    return nullptr;
  }

private:
  void add(ArrayRef<Family> Table, StringRef StringClass) {
    for (const Family &Entry : Table)
      for (const StringRef Pattern : split(Entry.Symbols, ' '))
        add(Pattern, StringClass, Entry.Writes);
  }

  void add(StringRef Pattern, StringRef StringClass, const Effects &Writes) {
    const bool IsPrefix = Pattern.consume_back("*");
    std::string Symbol = Pattern.str();
    if (const size_t At = Symbol.find('@'); At != std::string::npos)
      Symbol.replace(At, 1, StringClass);
    if (IsPrefix)
      Prefixes.emplace_back(Symbol, Writes);
    else
      Symbols[Symbol] = Writes;
  }

  StringMap<Effects> Symbols;
  std::vector<std::pair<std::string, Effects>> Prefixes;
};

} // namespace

const Effects *findKnownCall(StringRef Symbol) {
  static const Index Known;
  return Known.find(Symbol);
}

} // namespace snapshot
