extensions = {
  'backend': [
    'avx2', 'avx512', 'backend', 'compiler', 'expansions', 'legalizer', 'registers', 'x86',
    'x86_assembler',
  ],
  'calls': ['dispatch', 'journal', 'state_lock', 'steps', 'storage', 'tape', 'targets', 'trees'],
  'eager': ['operators', 'recording', 'sweep'],
  'graph': [
    'colouring', 'composition', 'gradient', 'indexed_graph', 'inference', 'node', 'node_table',
    'rewrite', 'rules', 'source', 'values', 'windows',
  ],
  'kernels': [
    'callback', 'convolution', 'indexed', 'kernel', 'linalg', 'product', 'selection', 'sequences',
    'sparse',
  ],
  'loops': [
    'builder', 'callouts', 'forms', 'interpreter', 'ir', 'lanes', 'liveness', 'pcg',
    'printer', 'samplers',
    'semantics', 'target', 'vectorizer', 'verifier',
  ],
  'runtime': ['allocator', 'growing', 'loop', 'program', 'system', 'task', 'thread_pool'],
  'schedule': [
    'address_space', 'call_site', 'control', 'cursor', 'emitter', 'fusion', 'groups', 'lowering',
    'memory', 'nest', 'nest_writer', 'placement', 'routines', 'schedule', 'stages',
    'statements', 'tiling', 'totals',
  ],
}

# Only the kernels gain from the highest level, which takes much longer to build.
optimization = get_option('optimization') == '3' ? '2' : get_option('optimization')
# These have loops over items of their own.
loop_flags = {
  'indexed': ['-ftree-vectorize', '-funroll-loops'],
  'selection': ['-ftree-vectorize', '-funroll-loops'],
  'semantics': ['-O3', '-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math'],
}
math_dep = cc.find_library('m', required: false)

foreach folder, names : extensions
  foreach name : names
    py.extension_module(
      name,
      folder / name + '.pyx',
      dependencies: [numpy_dep, math_dep],
      include_directories: 'runtime',
      c_args: ['-fno-strict-aliasing'] + loop_flags.get(name, []),
      cython_args: ['-X', 'auto_pickle=False'],
      override_options: ['optimization=' + optimization],
      install: true,
      subdir: 'nnvm/_core' / folder,
    )
  endforeach
endforeach

subdir('kernels')
