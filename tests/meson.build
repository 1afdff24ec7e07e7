foreach folder : ['graph', 'image', 'cpu', 'runtime', 'quantize', 'elements']
  subdir(folder)
endforeach
