kernels_dir = 'nnvm/_core/kernels'

render = [py, files('render.py'), '@INPUT@', '@OUTPUT@']

py.extension_module('_cpu', '_cpu.pyx', install: true, subdir: kernels_dir)

simd = custom_target(input: 'simd.pxi.in', output: 'simd.pxi', command: render)

kernel_flags = [
  '-ffp-contract=off',
  '-fno-math-errno',
  '-fno-trapping-math',
  '-fno-strict-aliasing',
  # A vector that crosses a call goes through memory.
  '-DCYTHON_INLINE=inline __attribute__((always_inline))',
]

# Unoptimised kernels would make even the tests too slow.
kernel_optimization = get_option('optimization') == '0' ? '1' : get_option('optimization')

kernel_levels = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  # Interleaving the vectors of a round hides their latency.
  interleave = cc.get_supported_arguments('-fschedule-insns', '-fsched-pressure')
  kernel_levels += {
    'avx2': ['-march=x86-64-v3'] + interleave,
    'avx512': ['-march=x86-64-v4', '-mprefer-vector-width=512'] + interleave,
  }
endif

# The levels differ only in C flags, so Cython runs once for all of them.
c_source = custom_target(
  input: 'products.pyx',
  output: 'products.c',
  depfile: 'products.c.dep',
  depends: simd,
  command: [
    meson.get_compiler('cython').cmd_array(), '-3', '--depfile', '--fast-fail',
    '-X', 'cdivision=True', '-I', meson.current_build_dir(), '@INPUT@', '-o', '@OUTPUT@',
  ],
)
foreach level, level_flags : kernel_levels
  py.extension_module(
    '_products_' + level,
    c_source,
    c_args: kernel_flags + level_flags + [f'-DPyInit_products=PyInit__products_@level@'],
    dependencies: math_dep,
    override_options: ['optimization=' + kernel_optimization],
    install: true,
    subdir: kernels_dir,
  )
  configure_file(
    input: 'products.pyi',
    output: f'_products_@level@.pyi',
    copy: true,
    install_dir: py.get_install_dir() / kernels_dir,
    install_tag: 'python-runtime',
  )
endforeach
