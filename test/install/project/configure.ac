AC_INIT([counter], [1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
AC_PROG_CXX
LT_INIT([disable-static])
AC_CHECK_FUNC([msync], [], [AC_MSG_ERROR([no msync])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
