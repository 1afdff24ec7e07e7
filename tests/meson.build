foreach folder : ['graph', 'image', 'cpu', 'gpu', 'quantize', 'elements']
  subdir(folder)
endforeach
