# `cpack --config build/CPackConfig.cmake` makes the .deb. `cmake --install` leaves these files out.
set(here ${CMAKE_CURRENT_LIST_DIR})
set(in_package COMPONENT package EXCLUDE_FROM_ALL)
set(docs share/doc/ostraca)
install(DIRECTORY ${here}/etc/ DESTINATION /etc/ostraca ${in_package})
install(DIRECTORY ${here}/systemd/ DESTINATION /lib/systemd/system ${in_package})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${docs} ${in_package})
install(FILES ${here}/debian/copyright DESTINATION ${docs} ${in_package})
foreach(linked libraft librocksdb libstemmer libintelrdfpmath)
  install(FILES /usr/share/doc/${linked}-dev/copyright DESTINATION ${docs}
          RENAME copyright.${linked} OPTIONAL ${in_package})
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};ostraca;Unspecified;/"
                                 "${PROJECT_BINARY_DIR};ostraca;package;/")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
# Otherwise they follow the umask of whoever builds.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Ostraca maintainers <ostraca@localhost>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sharded, replicated document database for MongoDB's drivers")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The shard, the config server and the router, with their services, and the
ostraca program, which starts, backs up and restores clusters.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, tzdata")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${here}/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
