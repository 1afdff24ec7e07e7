foreach folder : ['graph', 'image', 'cpu', 'gpu', 'quantize', 'elements', 'fuzz', 'threads']
  subdir(folder)
endforeach
