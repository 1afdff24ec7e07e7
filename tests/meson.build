foreach folder : ['graph', 'image', 'cpu', 'quantize', 'elements']
  subdir(folder)
endforeach
