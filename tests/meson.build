foreach folder : ['graph', 'image', 'cpu', 'gpu', 'quantize', 'elements', 'fuzz']
  subdir(folder)
endforeach
