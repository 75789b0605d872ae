project('counter', 'c', 'cpp', default_options: ['werror=true'])

fill = shared_library('fill', 'fill.cpp', install: true)
executable('counter', 'counter.c', link_with: fill, install: true, install_rpath: '$ORIGIN/../lib')
