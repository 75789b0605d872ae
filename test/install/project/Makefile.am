AM_CPPFLAGS = -Wall -Werror

lib_LTLIBRARIES = libfill.la
libfill_la_SOURCES = fill.cpp fill.h

bin_PROGRAMS = counter
counter_SOURCES = counter.c
counter_LDADD = libfill.la
