# Writes the C++ source of router/dashboard/assets.h's table.
# Usage: cmake -DFOLDER=... -DOUTPUT=... -P embed.cmake
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*)
set(rows "")
foreach(name IN LISTS names)
  file(SIZE ${FOLDER}/${name} size)
  file(READ ${FOLDER}/${name} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND rows "      {\"${name}\", {\"${escaped}\", ${size}}},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"router/dashboard/assets.h\"

std::span<const ostraca::router::Asset> ostraca::router::dashboard_assets() {
  static constexpr Asset kAssets[] = {
${rows}  };
  return kAssets;
}
")
