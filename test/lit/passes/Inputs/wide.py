"""Print a split and a concat that have very many pieces."""

pieces = ", ".join(f"%p{i}" for i in range(65))
types = ", ".join(["tensor<2xf32>"] * 65)
print(f"""func.func @split(%x: tensor<130xf32>) -> ({types}) {{
  {pieces} = graph.split %x, axis = 0 : {types}
  func.return {pieces} : {types}
}}""")

sizes = [f"@n{i}" for i in range(34)]
arguments = ", ".join(f"%x{i}: tensor<?xf32, #braze.sizes<[{n}]>>" for i, n in enumerate(sizes))
whole = f"tensor<?xf32, #braze.sizes<[{' + '.join(sizes)}]>>"
print(f"""func.func @concat({arguments}) -> {whole} {{
  %y = graph.concat {", ".join(f"%x{i}" for i in range(34))}, axis = 0 : {whole}
  func.return %y : {whole}
}}""")
